from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import instan

CODE = """data { int N; vector[N] y; real noise; }
parameters { real m; cholesky_factor_corr[2] L; }
model { m ~ normal(0, 1); L ~ lkj_corr_cholesky(2); y ~ normal(m, noise); }"""
QUICK = {"simulations": 100, "seed": 1, "chains": 1, "iter_sampling": 400}


def test_a_model_that_simulates_its_own_data_is_calibrated_on_any_executor():
    model, data = instan.Model(code=CODE), {"y": np.zeros(5), "noise": 1}
    found = instan.sbc(model, data, **QUICK)
    assert found.passed and "look uniform" in str(found)
    assert list(found.ranks) == ["m", "L[2,1]", "L[2,2]"] and len(found.ranks) == 100
    with ThreadPoolExecutor(2) as executor:
        assert instan.sbc(model, data, executor=executor, **QUICK).ranks.equals(found.ranks)


@pytest.mark.parametrize(
    ("noise", "shift", "fault"), [(0.3, 0, "too narrow"), (1, 0.6, "too high"), (1, 0, None)]
)
def test_a_program_that_differs_from_the_simulation_is_found_out(noise, shift, fault):
    def simulate(rng):
        m, r = rng.normal(), 2 * rng.beta(2, 2) - 1
        return {"m": m, "L": [[1, 0], [r, np.sqrt(1 - r * r)]], "y": rng.normal(m + shift, 1, 5)}

    found = instan.sbc(instan.Model(code=CODE), {"noise": noise}, simulate=simulate, **QUICK)
    assert found.suspects["fault"].to_dict() == ({"m": fault} if fault else {})


def test_a_failed_fit_is_counted_and_the_rest_are_kept():
    worlds = iter([{"y": [None]}, *[{"y": [1.0], "m": 0.5, "L": np.eye(2)}] * 2])
    with pytest.warns(instan.InstanWarning, match="1 of 3 fits failed"):
        found = instan.sbc(
            instan.Model(code=CODE), {"noise": 1}, simulations=3, simulate=lambda _: next(worlds)
        )
    assert list(found.ranks.index) == [1, 2] and list(found.failures) == [0] and not found.passed


def test_a_formula_is_calibrated():
    data = {"y": np.zeros(4), "g": list("aabb")}
    model = instan.FormulaModel("y ~ dnorm(a[g], 1), a[g] ~ dnorm(0, 1)", data)
    found = instan.sbc(model, **QUICK | {"simulations": 40})
    assert found.passed and list(found.ranks) == ["a[a]", "a[b]"]

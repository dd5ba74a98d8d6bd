"""What users are told of modes, and what their fits keep of them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import instan

pytestmark = pytest.mark.filterwarnings("ignore::instan.InstanWarning")

TWO = """parameters { real other; real<lower=0> x; } model { other ~ std_normal();
target += log_mix(0.25, lognormal_lpdf(x | log(2), 0.05), lognormal_lpdf(x | log(30), 0.05)); }"""
MIXTURE = """
data { int K, N; vector[N] y; }
parameters { vector[K] mu; vector<lower=0>[K] sigma; simplex[K] w; }
model {
  mu ~ normal(0, 10); sigma ~ lognormal(0, 0.3); w ~ dirichlet(rep_vector(4, K));
  for (n in 1:N) {
    vector[K] parts;
    for (k in 1:K) parts[k] = log(w[k]) + normal_lpdf(y[n] | mu[k], sigma[k]);
    target += log_sum_exp(parts);
  }
}"""


def text(fit, kind):
    [found] = [each.text for each in fit.verdict.findings if each.kind == kind]
    return found


def test_modes_are_named_with_their_shares_and_survive_saving(tmp_path):
    fit = instan.Model(code=TWO).sample(seed=1)
    assert fit.verdict.trusted and "jumps among 2 modes" in fit.format(None)
    assert "x is near 30 with 7" in text(fit, "jumps") and "%, 2 with 2" in text(fit, "jumps")
    fit.save(tmp_path / "fit")
    loaded = instan.load(tmp_path / "fit")
    assert str(loaded) == str(fit)
    np.testing.assert_array_equal(loaded.extend(50)["x"], fit.extend(50)["x"])


@pytest.mark.parametrize(
    "options", [{"inits": {"x": 2}}, {"reparameterize": False}, {"algorithm": "metropolis"}]
)
def test_chains_that_cannot_jump_are_told_what_they_miss(options):
    fit = instan.Model(code=TWO).sample(seed=1, **options)
    assert not fit.verdict.trusted and "x is near 30 with 7" in text(fit, "missed mode")
    assert (fit["x"] < 3).all() if "inits" in options else (fit["x"] > 20).all()


def test_inits_in_the_only_mode_that_matters_raise_no_alarm():
    fit = instan.Model(code=TWO.replace("0.25", "1e-6")).sample(seed=1, inits={"x": 30})
    assert fit.verdict.findings == ()


def test_more_modes_than_can_be_weighed_are_not_trusted():
    code = "parameters { vector[7] x; } model { abs(x) ~ normal([3, 4, 5, 6, 7, 8, 9], 0.3); }"
    fit = instan.Model(code=code).sample(seed=1)
    assert not fit.verdict.trusted and "many peaks" in text(fit, "unseen modes")


@pytest.mark.parametrize("centres", [[-3, 3], [-1.4, 1.4], [-6, 0, 6]])
def test_a_mixture_keeps_to_one_labelling(centres):
    y = np.random.default_rng(1).normal(np.repeat(centres, 60))
    posterior = instan.Model(code=MIXTURE).bind({"K": len(centres), "y": y})
    for seed in range(3):
        fit = posterior.sample(seed=seed)
        assert fit.verdict.trusted and "(mu" in text(fit, "labels"), fit
        np.testing.assert_allclose(fit["mu"].mean(axis=0), centres, atol=0.45)


def test_a_mixture_beside_hundreds_of_other_parameters_keeps_to_one_labelling():
    code = MIXTURE.replace("w; }", "w; vector[200] z; }").replace("mu ~", "z ~ std_normal(); mu ~")
    y = np.random.default_rng(1).normal(np.repeat([-4, 4], 30))
    fit = instan.Model(code=code).sample({"K": 2, "y": y}, seed=1)
    assert fit.verdict.trusted and "(mu" in text(fit, "labels"), fit


def test_inits_may_choose_any_labelling():
    y = np.random.default_rng(1).normal(np.repeat([-6, 0, 6], 60))
    fit = instan.Model(code=MIXTURE).sample({"K": 3, "y": y}, seed=1, inits={"mu": [6, -6, 0]})
    assert fit.verdict.trusted, fit
    np.testing.assert_allclose(fit["mu"].mean(axis=0), [6, -6, 0], atol=0.45)


@pytest.mark.parametrize(
    "likelihood",
    [
        "for (y in {-4, -4, 4, 4})"
        " target += log_mix(0.2, normal_lpdf(y | a, 0.3), normal_lpdf(y | b, 0.3));",
        "0 ~ normal(a + b, 0.1); 9 ~ normal(a * a + b * b, 0.3);",
    ],
    ids=["fixed weights", "no mixture"],
)
def test_other_modes_of_equal_height_are_not_taken_for_labels(likelihood):
    code = f"parameters {{ real a, b; }} model {{ [a, b] ~ normal(0, 5); {likelihood} }}"
    fit = instan.Model(code=code).sample(seed=1)
    assert "labels" not in fit.verdict.kinds
    assert fit.probability("a > b") == pytest.approx(0.5, abs=0.06)


def test_refits_move_between_modes_too():
    code = """data { vector[6] y; } parameters { real x; }
    model { x ~ normal(1, 3); y ~ normal(x * x, 1); }"""
    fit = instan.Model(code=code).sample({"y": [8, 9, 10, 9, 8, 9]}, seed=1)
    assert "Unreliable" not in str(instan.kfold(fit, k=3, seed=1))


def test_print_shows_neither_the_search_nor_the_trial(capsys):
    model = instan.Model(code='parameters { real x; } model { print("at ", x); x ~ std_normal(); }')
    model.sample(seed=1, chains=1, iter_warmup=0, iter_sampling=1, inits={"x": 0.5})
    assert 0 < capsys.readouterr().out.count("at ") < 30


def test_a_short_run_is_thinned_until_it_passes():
    model = instan.Model(code="parameters { vector[12] x; } model { x ~ gumbel(0, 1); }")
    assert (
        sum(model.sample(seed=seed, iter_sampling=250).verdict.trusted for seed in range(10)) >= 9
    )


def test_threads_that_extend_one_fit_lose_no_draws():
    model = instan.Model(code="parameters { real x; } model { x ~ std_normal(); }")
    fit = model.sample(seed=1)

    def work(number):
        return fit.extend(500) if number % 3 else fit.verdict

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(24)))
    np.testing.assert_array_equal(fit["x"], model.sample(seed=1, iter_sampling=9000)["x"])
    assert fit.estimates.mean[0] == pytest.approx(fit["x"].mean(), rel=1e-9)

"""Tables, names and verdicts, on draws made up for the purpose."""

from collections import namedtuple

import numpy as np
import pytest

from instan import Fit
from instan.files.layout import Layout
from instan.results.findings import transitions
from instan.results.method import Method

Variable = namedtuple("Variable", "name block shape offset size")


def draws_of(**arrays):
    variables, offset = [], 0
    for name, array in arrays.items():
        size = array[0, 0].size
        variables.append(Variable(name, "parameters", array.shape[2:], offset, size))
        offset += size
    values = np.dstack([array.reshape(*array.shape[:2], -1) for array in arrays.values()])
    return Fit(Layout(variables), Method(), (values, []))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(4, 1000, *shape))


def rows(draws):
    return {line.split()[0]: line.split()[1:] for line in str(draws).splitlines() if line}


@pytest.fixture(scope="module")
def grid():
    cells = np.array([[11, 12, 13], [21, 22, 23]])
    return draws_of(x=noise(), nothing=noise(0), m=cells + 0.1 * noise(2, 3))


def test_cells_are_counted_from_one_everywhere(grid):
    assert grid["m"].shape == (4000, 2, 3) and grid["nothing"].shape == (4000, 0)
    means = [
        grid["m"][:, 1, 0].mean(),
        grid["m[2, 1]"].mean(),
        grid.summary().loc["m[2,1]", "Mean"],
        grid.draws_pd("m")["m[2,1]"].mean(),
        grid.draws()[:, :, 2].mean(),
        float(rows(grid)["m[2,1]"][0]),
    ]
    assert means == pytest.approx([21] * 6, abs=0.02)
    assert grid.column_names[:4] == ("x", "m[1,1]", "m[2,1]", "m[1,2]")


def test_chains_follow_one_another(grid):
    np.testing.assert_array_equal(grid["x"][1000:2000], grid.values[1, :, 0])
    np.testing.assert_array_equal(grid.draws_pd().query("chain__ == 2")["x"], grid.values[1, :, 0])


def test_changing_what_is_returned_leaves_the_draws_alone(grid):
    for returned in (grid["x"], grid["m"], grid["m[1,1]"], grid.draws()):
        assert not np.shares_memory(returned, grid.values)


def test_an_unknown_name_gets_a_hint():
    draws = draws_of(sigma=noise())
    assert "sigma" in draws and "sigam" not in draws
    with pytest.raises(KeyError, match="Did you mean sigma"):
        draws["sigam"]


def test_the_summary_takes_other_percentiles(grid):
    table = grid.summary((2.5, 97.5))
    assert table.loc["x", "97.5%"] == pytest.approx(np.quantile(grid["x"], 0.975))


@pytest.mark.parametrize(
    ("mean", "sd", "shown"),
    [(47.318, 1.3, "47.3"), (0.0004127, 0.0002, "0.00041"), (132.6, 110, "133"), (-0.01, 2, "0.0")],
)
def test_means_are_rounded_to_their_monte_carlo_error(mean, sd, shown):
    standard = noise() - noise().mean()
    assert rows(draws_of(x=mean + sd * standard))["x"][0] == shown


@pytest.mark.parametrize("scale", [1e-300, 1e-12, 1e12, 1e150, 1e300])
def test_any_scale_prints_in_a_narrow_table(scale):
    draws = draws_of(x=scale * (50 + noise()))
    assert float(rows(draws)["x"][0]) == pytest.approx(50 * scale, rel=0.02, abs=0)
    assert max(map(len, str(draws).splitlines())) <= 100


def test_a_long_variable_is_shortened_to_its_first_cells_and_its_worst():
    long = noise(300)
    long[0, :, 200] += 3
    draws = draws_of(v=long)
    assert "v[4]" in rows(draws) and "v[5]" not in rows(draws)
    assert float(rows(draws)["296"][2]) > 1.3
    assert "v[201]" in draws.diagnose() and not draws.verdict.trusted
    assert "v[300]" in draws.format(None)


def test_constants_are_shown_as_such_and_raise_no_alarm():
    nearly_one = 1 + 2e-16 * (np.arange(4)[:, None] + np.zeros(1000))
    draws = draws_of(x=noise(), one=nearly_one, zero=0 * noise() + 0)
    assert rows(draws)["one"] == ["1", "constant"] and rows(draws)["zero"] == ["0", "constant"]
    assert draws.verdict.findings == ()


def test_slow_chains_are_not_trusted():
    draws = draws_of(fast=noise(), slow=noise(seed=1).cumsum(axis=1))
    assert draws.verdict.kinds == {"r_hat", "ess"}
    assert str(draws.verdict).startswith("Do not trust") and "fast" not in draws.diagnose()


def test_a_variable_without_a_mean_shows_only_quantiles():
    draws = draws_of(ratio=noise() / noise(seed=1))
    assert rows(draws)["ratio"][:3] == ["-"] * 3
    assert draws.verdict.kinds == {"no mean"} and draws.verdict.trusted


def test_draws_that_are_not_finite_are_named():
    holes = noise()
    holes[2, 5] = np.nan
    assert "Some draws of y are NaN" in str(draws_of(x=noise(), y=holes))


def test_faults_of_the_transitions_are_counted():
    columns = {
        "divergent__": np.arange(4000).reshape(4, 1000) < 7,
        "treedepth__": np.full((4, 1000), 10),
        "energy__": np.vstack([noise()[:3], noise()[3].cumsum()]),
    }
    diverged, deep, energy = transitions(columns, 10)
    assert diverged.text.startswith("7 of 4,000") and diverged.serious and not deep.serious
    assert "chain 4 " in energy.text

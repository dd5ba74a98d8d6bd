"""Truncation on both sides, in every family and far into both tails, against mpmath."""

import functools

import mpmath as mp
import numpy as np
import pytest
from scipy import stats
from support.family_oracles import FAMILIES
from support.scalar_oracles import gradient, precise, value
from support.scalar_programs import Statements, operands

import instan
from instan.compiler.library import catalogue

LIBRARY = catalogue().distributions
LINE = [(-2600.0, -2599.5), (-1.0, 2.0), (5.0, 9.0), (2599.5, 2600.0)]
HALF_LINE = [(1e-200, 2e-200), (0.5, 2.0), (3000.0, 3000.5)]
INVERTED = [(1e-4, 1.0001e-4), (0.5, 2.0), (1e300, 2e300)]
COUNTS = [(0, 2), (1, 5), (2990, 2995)]
# The intervals to try, and the parameters where a family's ordinary ones leave no far tail.
# Where doubles allow it, the outer intervals hold less than the smallest of them.
CASES = {
    **dict.fromkeys(["normal", "std_normal", "double_exponential", "logistic"], (LINE, None)),
    **dict.fromkeys(["exp_mod_normal", "skew_double_exponential"], (LINE, None)),
    "skew_normal": ([(-90.0, -89.9), (90.0, 90.1)], None),
    "gumbel": ([(-14.0, -13.999), *LINE[1:]], None),
    "student_t": ([(-2e120, -1e120), (-1.0, 2.0), (1e120, 2e120)], None),
    "cauchy": ([(-2e120, -1e120), (-1.0, 2.0), (1e120, 2e120)], None),
    **dict.fromkeys(["gamma", "exponential", "chi_square", "rayleigh"], (HALF_LINE, None)),
    "weibull": ([*HALF_LINE[:2], (30.0, 30.01)], None),
    **dict.fromkeys(["inv_gamma", "inv_chi_square", "scaled_inv_chi_square"], (INVERTED, None)),
    "frechet": ([(0.02, 0.02001), *INVERTED[1:]], None),
    "lognormal": ([(1e-30, 2e-30), (0.5, 2.0), (1e30, 2e30)], None),
    "loglogistic": ([(1e-30, 2e-30), (0.5, 2.0), (1e30, 2e30)], (2.5, 20.0)),
    **dict.fromkeys(["pareto", "pareto_type_2"], ([(1.5, 2.0), (1e140, 2e140)], None)),
    "uniform": ([(-0.3999, -0.3), (1.6999, 1.69995)], None),
    "beta": ([(0.01, 0.0101), (0.4, 0.6), (0.99, 0.9901)], (400.0, 300.0)),
    "beta_proportion": ([(0.01, 0.0101), (0.4, 0.6), (0.99, 0.9901)], (0.6, 700.0)),
    "von_mises": ([(-2.001, -2.0), (2.0, 2.001)], (0.1, 900.0)),
    "bernoulli": ([(0, 1), (1, 1)], (1e-20,)),
    "binomial": ([(0, 2), (1190, 1210), (2990, 3000)], (3000, 0.4)),
    "beta_binomial": ([(1, 3), (28, 32), (57, 59)], (60, 90.0, 80.0)),
    "discrete_range": ([(-2, 0), (1999, 2000)], (-2, 2000)),
    "poisson": ([(1, 3), (890, 910), (3000, 3005)], (900.0,)),
    "neg_binomial": (COUNTS, None),
    "neg_binomial_2": (COUNTS, None),
    "beta_neg_binomial": ([(0, 2), (60, 63)], (1.5, 25.0, 2.0)),
    "yule_simon": ([(1, 3), (60, 63)], (15.0,)),
}
# More than the widest SIMD register holds, and no multiple of any.
ROWS = 11


def points(name):
    """Each is the bounds and then the parameters. The variate is at the lower bound."""
    intervals, parameters = CASES[name]
    return [(*bounds, *(parameters or FAMILIES[name].points[0][1:])) for bounds in intervals]


def statement(name):
    """The density is taken away again, which leaves the mass within the bounds."""
    low, high, *rest = operands(points(name)[0], row="i")
    kind, rest = "lupmf" if LIBRARY[name].discrete else "lupdf", ", ".join(rest)
    return f"""for (i in 1:N) {{
        {low} ~ {name}({rest}) T[{low}, {high}];
        target += -{name}_{kind}({low} | {rest});
    }}"""


@functools.cache
def program():
    return Statements(map(statement, CASES))


def minus_log_mass(name, low, high, *parameters):
    family = FAMILIES[name]
    if LIBRARY[name].discrete:
        return -mp.log(mp.fsum(family.density(n, *parameters) for n in range(low, high + 1)))
    (below, above), (up_to, past) = (family.tails(y, *parameters) for y in (low, high))
    return -mp.log(up_to - below if below < above else above - past)


@pytest.mark.parametrize("name", CASES)
def test_the_mass_between_two_bounds_and_its_gradient(name):
    oracle = functools.partial(minus_log_mass, name)
    for point in points(name):
        with precise():
            wanted, wanted_slopes = value(oracle, point), gradient(oracle, point)
        target, slopes = program().run(statement(name), point, ROWS)
        np.testing.assert_allclose(target, wanted, 1e-9, 1e-12, err_msg=str(point))
        noise = 1e-14 * max(map(abs, wanted_slopes), default=0)
        np.testing.assert_allclose(slopes, wanted_slopes, 1e-6, noise, err_msg=str(point))


def test_every_family_with_a_cdf_is_tried():
    assert set(CASES) == {name for name in LIBRARY if hasattr(LIBRARY[name].methods, "lcdf")}


@pytest.mark.parametrize("side", [1.0, -1.0])
@pytest.mark.parametrize("arguments", ["x[1] ~ normal(x[2], 1)", "x[1] ~ normal(x[2, 1], 1)"])
def test_vectorised_forms_are_the_same_in_both_tails(arguments, side):
    text = f"{arguments} T[d[3, 1], d[4, 1]];"
    point = (40.1 * side, 0.0, *sorted([40.0 * side, 45.0 * side]))
    target, slopes = Statements([text]).run(text, point, ROWS)
    assert target == pytest.approx(-(40.1**2) / 2 - float(mp.log(mp.ncdf(-40) - mp.ncdf(-45))))
    assert slopes[0] == pytest.approx(-40.1 * side)


@pytest.mark.parametrize(
    ("family", "low", "high", "oracle"),
    [
        ("normal(m, 1)", 40, 45, stats.truncnorm(40, 45)),
        ("normal(m, 1)", -45, -40, stats.truncnorm(-45, -40)),
        ("normal(m, 1)", 9, "", stats.truncnorm(9, np.inf)),
        ("normal(m, 1)", "", -9, stats.truncnorm(-np.inf, -9)),
        ("neg_binomial(1, exp(m))", 60, "", stats.geom(0.5, loc=59)),
    ],
)
def test_log_likelihoods_and_replicates_are_right_far_in_a_tail(family, low, high, oracle):
    is_count, y = family.startswith("neg"), oracle.median()
    code = f"""data {{ {"int" if is_count else "real"} y; }} parameters {{ real m; }}
    model {{ m ~ normal(0, 1e-7); y ~ {family} T[{low}, {high}]; }}"""
    fit = instan.Model(code=code).sample({"y": y}, seed=1)
    wanted = oracle.logpmf(y) if is_count else oracle.logpdf(y)
    np.testing.assert_allclose(fit.log_lik(), wanted, atol=1e-4)
    drawn = fit.replicates(seed=1)["y"][:, 0]
    for cut in oracle.ppf([0.1, 0.6, 0.9]):
        assert (drawn <= cut).mean() == pytest.approx(oracle.cdf(cut), abs=0.04)


def test_a_formulas_own_densities_are_right_far_in_the_upper_tail():
    lines = "y ~ dnorm(m, 1) & T[40, 45], m ~ dnorm(0, 1e-7)"
    fit = instan.ulam(lines, data={"y": [40.1, 40.02]}, seed=1)
    wanted = stats.truncnorm(40, 45).logpdf([40.1, 40.02])
    np.testing.assert_allclose(instan.sim(fit, ll=True).mean(axis=0), wanted, atol=1e-4)

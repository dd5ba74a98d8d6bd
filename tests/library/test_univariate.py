"""What the univariate families drop, refuse and draw."""

import functools
import itertools
import math

import mpmath as mp
import numpy as np
import pytest
import stanli
from support.family_oracles import FAMILIES
from support.scalar_programs import Statements, call, inputs, operands, program_text, table

from instan.compiler.library import catalogue
from instan.compiler.library.signatures import overloads
from instan.compiler.program import Program
from instan.errors import DataError

LIBRARY = catalogue().distributions


def having(suffix):
    return [name for name in FAMILIES if overloads(f"{name}_{suffix}")]


def lpdf(name):
    return f"{name}_lpmf" if LIBRARY[name].discrete else f"{name}_lpdf"


def by_stan(model, point):
    data = {name: array.tolist() for name, array in inputs(point).items()}
    return stanli.Model(stan_code=program_text(model), data=data).log_prob_grad(
        table(point, 1)[:, 0]
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_tilde_drops_the_terms_that_stan_drops(name):
    """Once for each way to split the real arguments into data and parameters."""
    point = FAMILIES[name].points[0]
    reals = [i for i, x in enumerate(point) if isinstance(x, float)]
    splits = [c for size in range(len(reals) or 1) for c in itertools.combinations(reals, size)]
    calls = [operands(point, data) for data in splits]
    model = " ".join(f"{y} ~ {name}({', '.join(rest)});" for y, *rest in calls)
    wanted, wanted_slopes = by_stan(model, point)
    target, slopes = Statements([model]).run(model, point)
    np.testing.assert_allclose([target, *slopes], [wanted, *wanted_slopes[reals]], rtol=1e-7)


def whole(function, point):
    return f"target += {call(function, operands(point))};"


@functools.cache
def densities():
    return Statements(whole(lpdf(name), family.points[0]) for name, family in FAMILIES.items())


@pytest.mark.parametrize("name", FAMILIES)
def test_a_density_is_finite_at_the_edges_where_stans_is(name):
    point = FAMILIES[name].points[0]
    names = "abcde"[: len(point)]
    typed = [
        f"{'int' if isinstance(x, int) else 'real'} {n}" for x, n in zip(point, names, strict=True)
    ]
    code = f"functions {{ real f({', '.join(typed)}) {{ return {call(lpdf(name), names)}; }} }}"
    stans = stanli.Function("f", stan_code=code)
    for i, usual in enumerate(point):
        for edge in (-1, 0, 11) if isinstance(usual, int) else (-1.0, 0.0, 1.0, math.inf, math.nan):
            moved = (*point[:i], edge, *point[i + 1 :])
            try:
                wanted = stans(dict(zip(names, moved, strict=True)))
            except RuntimeError:
                wanted = -math.inf
            try:
                target, _ = densities().run(whole(lpdf(name), point), moved)
            except DataError:
                target = -math.inf
            # Where a Wiener process starts on a boundary, Stan returns its rounding error.
            if math.isfinite(wanted) and (name, i) != ("wiener", 3):
                assert target == pytest.approx(wanted, rel=1e-9, abs=1e-12), moved
            else:
                assert not math.isfinite(target), moved


@functools.cache
def cdfs():
    return Statements(whole(f"{name}_cdf", FAMILIES[name].points[0]) for name in having("cdf"))


@pytest.mark.parametrize("name", having("cdf"))
def test_a_cdf_is_the_exponential_of_its_log(name):
    point = FAMILIES[name].points[0]
    target, _ = cdfs().run(whole(f"{name}_cdf", point), point)
    assert target == pytest.approx(float(FAMILIES[name].cdf(*point)), rel=1e-10)


def ends(name):
    """The tail that is certain at each end of a family's support, and the point there."""
    _, *parameters = FAMILIES[name].points[0]
    support = next(iter(LIBRARY[name].arguments.values()))
    if LIBRARY[name].discrete:
        return [("lccdf", (-9, *parameters))]
    low = parameters[0] if name == "pareto_type_2" else support.lower
    return [("lccdf", (low, *parameters)), ("lcdf", (support.upper, *parameters))]


TRUNCATED = [name for name in having("lccdf") if name != "von_mises"]


@functools.cache
def certainties():
    return Statements(whole(f"{name}_{tail}", p) for name in TRUNCATED for tail, p in ends(name))


@pytest.mark.parametrize("name", TRUNCATED)
def test_truncating_at_the_ends_of_the_support_costs_nothing(name):
    for tail, point in ends(name):
        target, slopes = certainties().run(whole(f"{name}_{tail}", point), point)
        of_parameters = (
            slopes if LIBRARY[name].discrete else slopes[1 + (name == "pareto_type_2") :]
        )
        assert [target, *of_parameters] == [0.0] * (1 + len(of_parameters)), tail


METHODS = ("lpdf", "lcdf", "lccdf")


def spelled(name, method):
    return lpdf(name) if method == "lpdf" else f"{name}_{method}"


@functools.cache
def tails():
    names = [name for name in having("lccdf") if name != "discrete_range"]
    return Statements(whole(spelled(n, m), FAMILIES[n].points[0]) for n in names for m in METHODS)


def scattered(name, random):
    """Arguments of very different sizes, in a family's domains."""
    point = list(FAMILIES[name].points[0])
    for i, domain in enumerate(LIBRARY[name].arguments.values()):
        size = math.exp(random.normal(0, 2.5))
        if domain.type == "int":
            point[i] = int(min(domain.lower + size, 3000)) if domain.upper > 1 else 0
        elif domain.upper == 1:
            point[i] = size / (1 + size)
        else:
            point[i] = size if domain.lower == 0 else size * random.choice([-1.0, 1.0]).item()
    return tuple(point)


@pytest.mark.parametrize("name", [name for name in having("lccdf") if name != "discrete_range"])
def test_the_tails_sum_to_one_and_change_by_the_density(name):
    random, tried = np.random.default_rng(2), 0

    def run(method, point):
        return tails().run(whole(spelled(name, method), point), point)

    for point in (scattered(name, random) for _ in range(100)):
        try:
            (density, _), below, above = (run(method, point) for method in METHODS)
        except DataError as error:
            assert "cannot give" in str(error)  # more successes than trials
            continue
        if not (density > -1e4 and min(below[0], above[0]) > -math.inf):
            continue
        tried += 1
        assert np.logaddexp(below[0], above[0]) == pytest.approx(0, abs=1e-10), point
        assert np.isfinite([*below[1], *above[1]]).all(), point
        side, (tail, slopes) = (1, below) if below[0] < above[0] else (-1, above)
        if LIBRARY[name].discrete:
            before, _ = run("lcdf" if side == 1 else "lccdf", (point[0] - 1, *point[1:]))
            slopes = [-math.expm1(before - tail)]
        assert side * slopes[0] == pytest.approx(math.exp(density - tail), rel=1e-6), point
    assert tried >= 5


DRAWS = 100_000


@functools.cache
def draws():
    lines = [
        f"real {name}_draw = {name}_rng({', '.join(map(repr, FAMILIES[name].points[0][1:]))});"
        for name in having("rng")
    ]
    bound = Program(f"generated quantities {{ {' '.join(lines)} }}").bind({}, 0)
    values, failures = bound.outputs(np.zeros((DRAWS, 0)), 1, 0)
    assert not failures
    return {v.name.removesuffix("_draw"): values[:, v.offset] for v in bound.variables}


@pytest.mark.parametrize("name", having("rng"))
def test_draws_follow_the_cdf(name):
    family, sample = FAMILIES[name], draws()[name]
    # By the Dvoretzky-Kiefer-Wolfowitz inequality, a right sampler fails once in 1e9 seeds.
    allowed = math.sqrt(math.log(2e9) / (2 * DRAWS))
    for y in np.quantile(sample, np.linspace(0.02, 0.98, 13), method="lower"):
        if LIBRARY[name].discrete:
            lowest = int(sample.min())
            masses = (family.density(n, *family.points[0][1:]) for n in range(lowest, int(y) + 1))
            below = mp.fsum(masses)
        else:
            below = family.cdf(mp.mpf(y), *family.points[0][1:])
        assert abs(np.mean(sample <= y) - below) < allowed


def test_the_full_wiener_model():
    """Its density is Stan's, is the slope of its cdf, and is minus that of the upper tail."""
    names = ("wiener_lpdf", "wiener_lcdf_unnorm", "wiener_lccdf_unnorm")
    points = [(1.3, 2.0, 0.2, 0.4, 0.7, 0.5, 0.2, 0.3), (0.4, 1.0, 0.2, 0.4, -0.7, 0.5, 0.2, 0.3)]
    program = Statements(whole(name, points[0]) for name in names)
    for point in points:
        density, below, above = (program.run(whole(name, point), point) for name in names)
        wanted, wanted_slopes = by_stan(whole(names[0], point), point)
        assert density[0] == pytest.approx(wanted, rel=1e-6)
        np.testing.assert_allclose(density[1], wanted_slopes[:8], rtol=1e-3)
        assert math.exp(below[0]) * below[1][0] == pytest.approx(math.exp(density[0]), rel=1e-8)
        assert math.exp(above[0]) * above[1][0] == pytest.approx(-math.exp(density[0]), rel=1e-8)

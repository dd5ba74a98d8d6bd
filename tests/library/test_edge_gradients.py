"""Where the target is finite its gradient is too, whatever zeros and infinities lie on the way."""

import functools
import itertools
import re
from math import exp, inf, isfinite, isnan, nan

import numpy as np
import pytest
from scipy import stats
from support import container_cases, multivariate_cases
from support.against_stan import compiled
from support.container_edges import faults
from support.family_oracles import FAMILIES
from support.scalar_oracles import FUNCTIONS
from support.scalar_programs import Statements, call, operands

from instan.compiler.library.signatures import overloads
from instan.errors import DataError

# At a = 1.2, with `zero` as data, each has a value that does not move with a.
LEVEL = [
    "sqrt(exp(-900 * a))",
    "sqrt(1e-9 * exp(-615 * a))",  # the product underflows, but its factor does not
    "(2 * exp(-600 * a)) ^ 0.4",  # 1 / x overflows in the slope of log(x)
    "log_sum_exp(poisson_lpmf(1 | 2 * exp(-600 * a)), 0)",
    "sqrt(zero * a) + cbrt(zero * a) + hypot(zero * a, zero) + asin(1 + zero * a)",
    "zero * sqrt(a - 1.2)",
    "1 / (1 + exp(900 * a))",
    "inv_logit(a * log(zero))",
    "exp(a * negative_infinity())",
    "normal_lcdf(1 / zero | a, a)",
    "log_sum_exp(poisson_lpmf(3 | zero * a), 0)",
    "log_sum_exp(poisson_lpmf(3 | a * exp(900 * a)), 0)",
    "log_sum_exp(poisson_log_lpmf(3 | log(zero) + a), poisson_log_lpmf(0 | log(zero) + a))",
    "log_sum_exp([log(zero * a), a * log(zero), 0, -1 / (zero * a), log(zero)])",
    "log_mix(zero * a, a, 0)",
    "log_mix(0.5, binomial_lpmf(2 | 5, zero * a), 0)",
    "log_mix([zero * a, 1]', [a, 0]')",
    "softmax([a * log(zero), 0, 1]')[2]",
    "fmax(log(zero * a), 0)",
    "a > 2 ? sqrt(-a) : 0",
    "last_log(a, 9)",
    "exp(nested_log(zero * a, to_int(zero) + 2))",
]
HELPERS = """
    real last_log(real a, int n) {
      vector[n] logs;
      for (k in 1:n) logs[k] = log((k - n) * a + 1);
      return logs[n];
    }
    real nested_log(real x, int n) { return log(x) + (n == 0 ? 0 : nested_log(x, n - 1)); }
"""


@pytest.mark.parametrize("term", LEVEL)
def test_a_zero_slope_times_an_infinite_one_is_zero(term):
    code = f"""
        functions {{ {HELPERS} }} data {{ real zero; }} parameters {{ real a; }}
        model {{ target += ({term}) + a; }}
    """
    target, gradient = compiled(code, {"zero": 0}).log_density_gradient([1.2])
    assert isfinite(target) and gradient[0] == pytest.approx(1, rel=1e-14)


@pytest.mark.parametrize("term", ["0 * sqrt(-x[1, 1])", "exp(-900 + sqrt(-x[1, 1]))"])
def test_a_value_that_is_not_a_number_stays_so(term):
    text = f"target += {term};"
    assert isnan(Statements([text]).run(text, (1.2,))[0])


def test_a_spectral_density_may_underflow_under_its_root():
    code = """
        data { int M; vector[M] w, z; } parameters { real rho; }
        model { target += dot_product(z, sqrt(1e-3 * rho * exp(-0.5 * square(rho * w)))); }
    """
    w, z = np.arange(1.0, 41.0), np.cos(np.arange(40))
    posterior = compiled(code, {"M": 40, "w": w, "z": z})
    for rho in np.linspace(0.5, 3, 300):
        roots = np.sqrt(1e-3 * rho) * np.exp(-0.25 * (rho * w) ** 2)
        wanted = z @ (roots * (0.5 / rho - 0.5 * rho * w**2))
        assert posterior.log_density_gradient([rho])[1][0] == pytest.approx(wanted, rel=1e-10)


def test_a_mixture_may_have_rows_of_no_exposure():
    code = """
        data { int N; array[N] int y; vector[N] exposure; } parameters { real rate; }
        model {
          for (n in 1:N)
            target += log_mix(0.3, poisson_lpmf(y[n] | exposure[n] * rate), poisson_lpmf(y[n] | 2));
        }
    """
    y, exposure = np.arange(21) % 5, np.arange(21) % 3 * 0.7
    own = 0.3 * stats.poisson.pmf(y, 1.5 * exposure)
    wanted = own / (own + 0.7 * stats.poisson.pmf(y, 2)) @ (y / 1.5 - exposure)
    posterior = compiled(code, {"N": 21, "y": y, "exposure": exposure})
    assert posterior.log_density_gradient([1.5])[1][0] == pytest.approx(wanted, rel=1e-12)


USUAL = {name: points[0] for name, (_, points) in FUNCTIONS.items()} | {
    f"{name}_{suffix}": family.points[0]
    for name, family in FAMILIES.items()
    for suffix in ("lpdf", "lpmf", "lcdf", "lccdf")
    if overloads(f"{name}_{suffix}")
}
NAMES = [name for name, point in USUAL.items() if float in map(type, point)]
BATCH = 24
REAL_EDGES = (0.0, 1.0, -1.0, inf, -inf)


def mixture(name):
    """A call as one part of a mixture. The sign in d[8] makes an infinite value impossible."""
    part = call(name, operands(USUAL[name], row="i"))
    return f"for (i in 1:N) target += log_sum_exp(d[8, i] * {part}, x[9, i]);"


@functools.cache
def batch(number):
    return Statements(map(mixture, NAMES[BATCH * number :][:BATCH]))


def edges(point):
    """The point with one or two of its arguments on an edge."""
    for places in itertools.combinations(range(len(point)), min(len(point), 2)):
        choices = [
            [x] if i not in places else [x, 0, 1] if isinstance(x, int) else [x, *REAL_EDGES]
            for i, x in enumerate(point)
        ]
        yield from itertools.product(*choices)


@pytest.mark.parametrize("name", NAMES)
def test_scalar_functions_and_families_at_the_edges_of_their_domains(name):
    program = batch(NAMES.index(name) // BATCH)

    def run(point, sign):
        """The target and its slopes, or nothing if the point is refused."""
        try:
            target, slopes = program.run(
                mixture(name), (*point, *[0] * (7 - len(point)), sign, 0.5)
            )
        except DataError:
            return nan, None
        return (nan, None) if program.workspace.failure() else (target, slopes)

    for point in dict.fromkeys(edges(USUAL[name])):
        target, slopes = run(point, 1.0)
        if target == inf:
            target, slopes = run(point, -1.0)
            assert (target, slopes) == (0.5, [0.0] * (len(slopes) - 1) + [1.0]), point
        elif not isnan(target):
            assert np.isfinite(slopes).all(), point
            assert slopes[-1] == pytest.approx(exp(0.5 - target)), point
        elif slopes is not None and name not in FUNCTIONS:
            assert np.isinf(point).sum() > 1, point  # as in (y - mu) / sigma


GROUPS = container_cases.GROUPS | multivariate_cases.GROUPS
# These have no derivative in a divisor that is singular or infinite, which spoils part of a result.
DIVISORS = r"(r / A|mdivide_right\(X, A\)) at A|mdivide_\w+_tri_low.* at [SL]"


@pytest.mark.parametrize("name", ["reductions", "products", "division", "summaries", "categories"])
def test_functions_of_containers_at_zeros_and_infinities(name):
    assert [x for x in faults(GROUPS[name], 7, 5) if not re.match(DIVISORS, x)] == []

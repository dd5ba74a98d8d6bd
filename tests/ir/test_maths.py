"""The bodies that SIMD loops inline, against mpmath and the C library."""

import math

import mpmath as mp
import numpy as np
import pytest
from scipy import special
from support.scalar_oracles import log_ncdf, log_quantile

from instan.compiler.backend import Workspace, native
from instan.compiler.backend.primitives import inlines_in_lanes
from instan.compiler.ir.maths import exp, expm1, log, log1p, log1p_unit
from instan.compiler.ir.subset import Floats, lanes, routine
from instan.compiler.library.scalar.elementary import (
    asinh,
    atan,
    atanh,
    cos,
    cosh,
    sin,
    sinh,
    tan,
    tanh,
)
from instan.compiler.library.scalar.gamma import digamma, lgamma, log_gamma, psi
from instan.compiler.library.scalar.gaussian import Phi, erf, erfc, inv_Phi, log_Phi

EDGES = np.array(
    [0.0, 5e-324, 1e-310, 2.0**-1022, 1.0, 2.0, 709.78, 709.79, 745.1, 745.2, 1.79e308, math.inf]
)
EDGES = np.concatenate([EDGES, -EDGES, [math.nan, -math.nan]])


def in_lanes(f, x):
    @routine("out")
    def mapped(x: Floats, out: Floats) -> None:
        for i in lanes(len(x)):
            out[i] = f(x[i])

    assert inlines_in_lanes(f.callee)
    out = np.empty_like(x)
    native(mapped)(Workspace(), x, out)
    return out


def sample(low, high, signs=(1,)):
    """Points in a range, and points of every size up to its top."""
    random = np.random.default_rng(1)
    sizes = np.exp(random.uniform(-744, math.log(high), 500)) * random.choice(signs, 500)
    middle = random.uniform(max(low, -12), min(high, 12), 1500)
    near = random.uniform(max(low, -1), min(high, 2), 1500)
    return np.concatenate([sizes.clip(low), middle, near, random.uniform(low, min(high, 709), 500)])


@pytest.mark.parametrize(
    ("f", "exact", "x", "ulps"),
    [
        (exp, mp.exp, sample(-745, 709.7, (1, -1)), 2),
        (expm1, mp.expm1, sample(-50, 709.7, (1, -1)), 2),
        (log, mp.log, sample(0, 1.7e308), 2),
        (log1p, mp.log1p, sample(-0.999999, 1.7e308, (1, -1)), 2),
        (log1p_unit, mp.log1p, sample(-0.5, 1, (1, -1)), 2),
        (tanh, mp.tanh, sample(-30, 400, (1, -1)), 4),
        (sinh, mp.sinh, sample(-30, 710, (1, -1)), 6),
        (cosh, mp.cosh, sample(-30, 710, (1, -1)), 4),
        (asinh, mp.asinh, sample(-1e9, 1.7e308, (1, -1)), 4),
        (atanh, mp.atanh, sample(-0.999999, 0.999999, (1, -1)), 4),
        (sin, mp.sin, np.r_[sample(-2e6, 1e300, (1, -1)), np.arange(9999) * 50 * math.pi], 2),
        (cos, mp.cos, np.r_[sample(-2e6, 1e300, (1, -1)), np.arange(999) * 0.5 * math.pi], 2),
        (tan, mp.tan, sample(-2e6, 1e300, (1, -1)), 4),
        (atan, mp.atan, sample(-99, 1e300, (1, -1)), 3),
        (erf, mp.erf, sample(-9, 9, (1, -1)), 10),
        (erfc, mp.erfc, sample(-9, 3, (1, -1)), 20),
        (inv_Phi, lambda p: log_quantile(mp.log(p)), sample(1e-320, 1)[::9].copy(), 10),
        (log_gamma, mp.loggamma, sample(0, 1e300), 10),
        (psi, mp.digamma, sample(1e-300, 1e300), 10),
        (log_Phi, log_ncdf, sample(-700, 1, (1, -1)), 10),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_errors_are_a_few_ulp(f, exact, x, ulps):
    with mp.workdps(30):
        pairs = zip(in_lanes(f, x).tolist(), map(exact, x.tolist()), strict=True)
        assert max(abs(got - wanted) / math.ulp(wanted) for got, wanted in pairs) <= ulps


@pytest.mark.parametrize(
    ("f", "exact"),
    [
        (exp, np.exp),
        (expm1, np.expm1),
        (log, np.log),
        (log1p, np.log1p),
        (tanh, np.tanh),
        *((f, getattr(np, f.__name__)) for f in (sin, cos, tan, sinh, cosh)),
        (atan, np.arctan),
        (asinh, np.arcsinh),
        (atanh, np.arctanh),
        (erf, special.erf),
        (erfc, special.erfc),
        (inv_Phi, special.ndtri),
        (Phi, special.ndtr),
        (log_Phi, special.log_ndtr),
    ],
    ids=lambda f: f.__name__,
)
def test_zeros_subnormals_infinities_and_nan(f, exact):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(in_lanes(f, EDGES), exact(EDGES), rtol=1e-15)


def test_poles_and_zeros_of_the_gamma_function():
    x = np.array([1.0, 2.0, 0.0, -1.0, -7.0, math.inf, math.nan])
    np.testing.assert_equal(in_lanes(lgamma, x), [0, 0, *[math.inf] * 4, math.nan])
    np.testing.assert_equal(in_lanes(digamma, x[2:]), [*[math.nan] * 3, math.inf, math.nan])


@pytest.mark.parametrize("f", [exp, expm1, log, log1p])
def test_plain_python_agrees_and_never_raises(f):
    np.testing.assert_allclose([f(x) for x in EDGES.tolist()], in_lanes(f, EDGES), rtol=1e-15)

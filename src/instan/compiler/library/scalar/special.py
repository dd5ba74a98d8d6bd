"""Bessel, Owen and Lambert functions. Those that no distribution needs come from SciPy."""

import math
from collections.abc import Callable
from math import inf, nan, pi
from typing import Any

from instan.compiler.ir.maths import exp, log, log1p, polynomial
from instan.compiler.ir.subset import external, floor, primitive, require, sqrt
from instan.compiler.library import capsules
from instan.compiler.library.declare import elementwise
from instan.compiler.library.scalar.elementary import SQRT2, binary, hypot, slope, unary
from instan.compiler.library.scalar.gamma import log_gamma, psi
from instan.compiler.library.scalar.gaussian import LOG_SQRT_2PI, SQRT_2PI, erf

_MAX_TERMS = 1_000_000
# Every function here takes two doubles and a flag of Cython's, which it ignores.
_SIGNATURE = b"double (double, double, int __pyx_skip_dispatch)"


def _scipy() -> Any:
    from scipy.special import cython_special

    return cython_special


def _address(name: str) -> Callable[[], int]:
    """Find a function among SciPy's Cython exports, where overloads have numbered names."""

    def find_address() -> int:
        return next(
            capsules.address(capsule)
            for key, capsule in _scipy().__pyx_capi__.items()
            if key.removeprefix("__pyx_fuse_").lstrip("0123456789") == name
            and capsules.signature(capsule) == _SIGNATURE
        )

    return find_address


def _bessel(name: str, lower: float, higher: float) -> Callable[[float, float, int], float]:
    """SciPy's function of an order and x, whose slope weighs the orders on either side."""

    def partials(v: float, x: float, flag: int, result: float) -> tuple[float, float, float]:
        return 0.0, lower * call(v - 1.0, x, 0) + higher * call(v + 1.0, x, 0), 0.0

    def call(v: float, x: float, flag: int) -> float:
        return getattr(_scipy(), name)(v, x)

    # Machine code finds an external function by its name in the module.
    call.__name__ = call.__qualname__ = f"_{name}"
    return external(_address(name), partials)(call)


_jv = _bessel("jv", 0.5, -0.5)
_yv = _bessel("yv", 0.5, -0.5)
_iv = _bessel("iv", 0.5, 0.5)
_kv = _bessel("kv", -0.5, -0.5)


def _owen_partials(h: float, a: float, flag: int, result: float) -> tuple[float, float, float]:
    both = a * h if a != 0.0 and h != 0.0 else 0.0
    in_h = exp(-0.5 * h * h) * erf(both / SQRT2) / (-2.0 * SQRT_2PI)
    return in_h, exp(-0.5 * (h * h + both * both)) / (2.0 * pi * (1.0 + a * a)), 0.0


@external(_address("owens_t"), _owen_partials)
def _owen(h: float, a: float, flag: int) -> float:
    return _scipy().owens_t(h, a)


@elementwise("int, real -> real")
def bessel_first_kind(v: int, x: float) -> float:
    return _jv(float(v), x, 0)


@elementwise("int, real -> real")
def bessel_second_kind(v: int, x: float) -> float:
    return _yv(float(v), x, 0)


@elementwise("int, real -> real")
def modified_bessel_first_kind(v: int, x: float) -> float:
    return _iv(float(v), x, 0)


@elementwise("int, real -> real")
def modified_bessel_second_kind(v: int, x: float) -> float:
    return _kv(float(v), x, 0)


@binary
def owens_t(h: float, a: float) -> float:
    return _owen(h, a, 0)


def _bessel_hankel(v: float, x: float) -> tuple[float, float, float]:
    """As `_bessel_series`, from the expansion for large x."""
    term, term_v, series, in_v, in_x = 1.0, 0.0, 1.0, 0.0, 0.0
    for k in range(1, 40):
        ratio = ((k - 0.5) ** 2 - v * v) / (2.0 * k * x)
        term, term_v = term * ratio, term_v * ratio - term * v / (k * x)
        series += term
        in_v += term_v
        in_x -= k * term
    return log(series) - 0.5 * log(x) - LOG_SQRT_2PI, in_v / series, (in_x / series - 0.5) / x


def _bessel_series(v: float, x: float) -> tuple[float, float, float]:
    """log(I_v(x)) - x and its slopes in v and x. The sum starts a safe way before its peak."""
    peak = 0.5 * (hypot(v, x) - v)
    start = max(floor(peak - 10.0 * sqrt(peak)), 0.0)
    first = (2.0 * start + v) * log(0.5 * x) - log_gamma(start + 1.0) - log_gamma(start + v + 1.0)
    term, digamma = 1.0, psi(start + v + 1.0)
    rest, in_v, in_x = 0.0, digamma, start
    for count in range(1, _MAX_TERMS):
        k = start + count
        term *= 0.25 * x * x / (k * (k + v))
        digamma += 1.0 / (k + v)
        rest += term
        in_v += term * digamma
        in_x += term * k
        if not term > 1e-18 * rest:
            in_v, in_x = in_v / (1.0 + rest), in_x / (1.0 + rest)
            return first + log1p(rest) - x, log(0.5 * x) - in_v, (2.0 * in_x + v) / x - 1.0
    return nan, nan, nan


@primitive(lambda v, x, which, result: (nan, nan, 0.0))
def _bessel_part(v: float, x: float, which: int) -> float:
    if x == 0.0:
        parts = (0.0 if v == 0.0 else -inf, 0.0, -1.0 if v == 0.0 else inf)
    else:
        parts = _bessel_hankel(v, x) if x > 25.0 + 0.5 * v * v else _bessel_series(v, x)
    return parts[0] if which == 0 else (parts[1] if which == 1 else parts[2])


@primitive(lambda v, x, result: (_bessel_part(v, x, 1), _bessel_part(v, x, 2)))
def log_scaled_bessel(v: float, x: float) -> float:
    """log(I_v(x)) - x."""
    return _bessel_part(v, x, 0)


@binary
def log_modified_bessel_first_kind(v: float, x: float) -> float:
    valid = v > -1.0 and x >= 0.0
    require(valid, "log I_v(x) needs v > -1 and x >= 0, but v is {} and x is {}", v, x)
    return x if x == inf else log_scaled_bessel(v, x) + x


def _lambert(x: float, branch: float, far: float) -> float:
    """Newton's method on w + log(w / x), from the series at the branch point or from `far`."""
    if x < -1.0 / math.e:
        return nan
    p = branch * sqrt(max(2.0 * (math.e * x + 1.0), 0.0))
    w = polynomial(p, (-43.0 / 540.0, 11.0 / 72.0, -1.0 / 3.0, 1.0, -1.0)) if x < -0.25 else far
    if abs(p) > 1e-3 and x != 0.0 and x < inf:
        for _ in range(6):
            w = w / (1.0 + w) * (1.0 + log(x / w))
    return w


@unary
@primitive(lambda x, w: slope(w / x, 1.0 + w) if x != 0.0 else 1.0)
def lambert_w0(x: float) -> float:
    return _lambert(x, 1.0, log1p(x))


@unary
@primitive(lambda x, w: slope(w / x, 1.0 + w))
def lambert_wm1(x: float) -> float:
    return _lambert(x, -1.0, log(-x) - log(-log(-x)))

"""The gamma function and its kin. None has a loop, so they run in SIMD registers."""

import math
from math import inf, nan, pi

from instan.compiler.ir.maths import exp, log, log1p, polynomial
from instan.compiler.ir.subset import named, primitive, require, rint, total
from instan.compiler.library.declare import elementwise
from instan.compiler.library.scalar.elementary import LOG_PI, binary, square, unary
from instan.compiler.library.scalar.gaussian import LOG_SQRT_2PI
from instan.compiler.library.scalar.steps import MAX_INT

# From here on, the asymptotic series are exact to the last bit.
LARGE = 10.0
_BERNOULLI = {14: 7 / 6, 12: -691 / 2730, 10: 5 / 66, 8: -1 / 30, 6: 1 / 42, 4: -1 / 30, 2: 1 / 6}
_LGAMMA_SERIES = tuple(b / (k * (k - 1)) for k, b in _BERNOULLI.items())
_DIGAMMA_SERIES = tuple(b / k for k, b in _BERNOULLI.items())
_TRIGAMMA_SERIES = tuple(_BERNOULLI.values())
_SHIFTS = tuple(float(k) for k in range(10))
_SINE_SERIES = tuple((-pi * pi) ** k * pi / math.factorial(2 * k + 1) for k in range(10, -1, -1))

# Rational fits, within 3e-16 relative. For lgamma(x) / ((x - 1) (x - 2)) from 1 to 10:
_LGAMMA_ABOVE = (
    1.1174942367797615e-06,
    0.0020286671382997246,
    0.19338529752554873,
    4.99772136016226,
    47.76910450971904,
    188.7650337066447,
    314.683705198328,
    209.7906185161264,
    48.084778266618294,
    2.414983443553971,
)
_LGAMMA_BELOW = (
    0.00040992791353868527,
    0.059014889527674794,
    2.167066315850676,
    29.480949843793145,
    170.90474812973352,
    442.491290440345,
    503.3047616075161,
    230.70347218839976,
    34.78640835400217,
    1.0,
)
# For x digamma(x) / (x - root) from 0 to 10:
_DIGAMMA_ROOT, _DIGAMMA_ROOT_LOW = 1.4616321449683622, 9.549995429965697e-17
_DIGAMMA_ABOVE = (
    2.6217285370342374e-10,
    6.537036298628718e-07,
    8.200434007597958e-05,
    0.003068069844690943,
    0.048201835433584035,
    0.36640760816291007,
    1.4213908644836168,
    2.7716647470351163,
    2.437142616121037,
    0.6841666717870696,
)
_DIGAMMA_BELOW = (
    1.0741614237488826e-07,
    1.8426372108136668e-05,
    0.0008755701127202279,
    0.017066405325801854,
    0.1601597961289608,
    0.7740012518784757,
    1.930874285435053,
    2.3008236529062143,
    1.0,
)


def _remainder_slope(x: float) -> float:
    r = 1.0 / x
    return -r * r * polynomial(r * r, _DIGAMMA_SERIES)


@primitive(lambda x, result: _remainder_slope(x))
def stirling_remainder(x: float) -> float:
    """lgamma(x) - ((x - 1/2) log(x) - x + log(2 pi) / 2), for `LARGE` x."""
    r = 1.0 / x
    return r * polynomial(r * r, _LGAMMA_SERIES)


def _log_gamma_partial(x: float, result: float) -> float:
    return psi(x)


@primitive(_log_gamma_partial)
def log_gamma(x: float) -> float:
    """`lgamma` for x >= 0 only."""
    if x < LARGE:
        small = x < 1.0
        z = x + 1.0 if small else x
        zeros = (x - 1.0) * (x if small else x - 2.0)
        fit = zeros * polynomial(z, _LGAMMA_ABOVE) / polynomial(z, _LGAMMA_BELOW)
        return fit - log(x) if small else fit + 0.0  # the sum turns -0 into 0
    return (x - 0.5) * (log(x) - 1.0) + (LOG_SQRT_2PI - 0.5 + stirling_remainder(x))


@primitive(lambda x, result: _positive_trigamma(x))
def psi(x: float) -> float:
    """`digamma` for x > 0 only."""
    if x < LARGE:
        zero = (x - _DIGAMMA_ROOT) - _DIGAMMA_ROOT_LOW
        return zero * polynomial(x, _DIGAMMA_ABOVE) / (x * polynomial(x, _DIGAMMA_BELOW))
    return log(x) + (_remainder_slope(x) - 0.5 * (1.0 / x))


def _positive_trigamma(x: float) -> float:
    r = 1.0 / (x + LARGE)
    value = r + r * r * (0.5 + r * polynomial(r * r, _TRIGAMMA_SERIES))
    for shift in _SHIFTS:
        value += square(1.0 / (x + shift))
    return value


def _sin_pi(x: float) -> float:
    """sin(pi x), for |x| <= 1/2."""
    return x * polynomial(x * x, _SINE_SERIES)


def _lgamma_partial(x: float, result: float) -> float:
    return digamma(x)


@unary
@primitive(_lgamma_partial)
def lgamma(x: float) -> float:
    """The log of the size of the gamma function."""
    value = log_gamma(abs(x))
    if x < 0.0 and x > -inf:
        sine = _sin_pi(abs(x - rint(x)))
        return LOG_PI - log(sine) - log(-x) - value
    return value


def _digamma_partial(x: float, result: float) -> float:
    return trigamma(x)


@unary
@primitive(_digamma_partial)
def digamma(x: float) -> float:
    value = psi(x if x > 0.0 else 1.0 - x)
    if x > 0.0:
        return value
    part = x - rint(x)
    return value - pi * _sin_pi(0.5 - abs(part)) / _sin_pi(part) if part != 0.0 else nan


@unary
@named
def trigamma(x: float) -> float:
    value = _positive_trigamma(x if x > 0.0 else 1.0 - x)
    return value if x > 0.0 else square(pi / _sin_pi(x - rint(x))) - value


@unary
@primitive(lambda x, result: result * digamma(x), c_name="tgamma")
def tgamma(x: float) -> float:
    return math.gamma(x)


@elementwise("int, real -> real")
def lmgamma(k: int, x: float) -> float:
    """The log of the multivariate gamma function in k dimensions."""
    return 0.25 * LOG_PI * k * (k - 1) + total(k, lambda j: lgamma(x - 0.5 * j))


@named
def log_rising(x: float, n: float) -> float:
    """lgamma(x + n) - lgamma(x), for x > 0 and n >= -1. A large x costs it no digits."""
    z = x + n
    if x < LARGE + 1.0:
        return log_gamma(z) - log_gamma(x)
    remainders = stirling_remainder(z) - stirling_remainder(x)
    return (z - 0.5) * log1p(n / x) + n * (log(x) - 1.0) + remainders


@binary
@named
def log_rising_factorial(x: float, n: float) -> float:
    if x > 0.0 and x + n > 0.0:
        size = log_rising(x if n >= 0.0 else x + n, n if n >= 0.0 else -n)
        return size if n >= 0.0 else -size
    return lgamma(x + n) - lgamma(x)


@binary
def log_falling_factorial(x: float, n: float) -> float:
    return -log_rising_factorial(x + 1.0, -n)


@binary
@named
def lbeta(a: float, b: float) -> float:
    less, more = (a, b) if a < b else (b, a)
    return -inf if more == inf and less > 0.0 else log_gamma(less) - log_rising(more, less)


@binary
def beta(a: float, b: float) -> float:
    return exp(lbeta(a, b))


@binary
@named
def lchoose(n: float, k: float) -> float:
    """The log of the binomial coefficient, for k between -1 and n + 1."""
    less, more = (k, n - k) if k + k < n else (n - k, k)
    return log_rising(more + 1.0, less) - log_gamma(less + 1.0)


def _to_count(x: float) -> int:
    fits = abs(x) <= MAX_INT
    require(fits, "the result is {}, which is outside the range of an integer", x)
    return int(x if fits else 0.0)


@elementwise("int, int -> int")
def choose(n: int, k: int) -> int:
    require(n >= 0 and k >= 0, "choose({}, {}) needs arguments that are zero or more", n, k)
    ways = 1.0
    # Each product is exact while the count fits, and after 34 factors it cannot.
    for taken in range(min(min(k, n - k), 34)):
        ways = ways * (n - taken) / (taken + 1)
    return _to_count(ways if k <= n else 0.0)


def _factors(x: float, n: int, step: float) -> float:
    require(n >= 0, "the number of factors is {}, but must be zero or more", n)
    product = 1.0
    for k in range(n):
        product *= x + step * k
    return product


@elementwise("real, int -> real")
def rising_factorial(x: float, n: int) -> float:
    return _factors(x, n, 1.0)


@elementwise("real, int -> real")
def falling_factorial(x: float, n: int) -> float:
    return _factors(x, n, -1.0)


@elementwise("int, int -> int", name="rising_factorial")
def _rising_count(x: int, n: int) -> int:
    return _to_count(rising_factorial(float(x), n))


@elementwise("int, int -> int", name="falling_factorial")
def _falling_count(x: int, n: int) -> int:
    return _to_count(falling_factorial(float(x), n))

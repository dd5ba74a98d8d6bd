"""Each scalar function of the library as mpmath defines it, with the points to try it at.

A point's Python types choose the overload. The points take in ties, both sides of each change of
method, and the tails.
"""

import math
import operator

import mpmath as mp
from scipy.special import betaincinv


def gradient(f, point):
    """Central differences in each float, with digits to spare. Use it inside `precise()`."""
    exact = [mp.mpf(x) if isinstance(x, float) else x for x in point]
    slopes = []
    for i, x in enumerate(point):
        if isinstance(x, float):
            h = mp.mpf(10) ** -20 * (abs(x) or 1)
            above, below = (f(*exact[:i], x + step, *exact[i + 1 :]) for step in (h, -h))
            slopes.append(float((above - below) / (2 * h)))
    return slopes


def value(f, point):
    return float(f(*[mp.mpf(x) if isinstance(x, float) else x for x in point]))


def precise():
    return mp.workdps(70)


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def softplus(x):
    return mp.log1p(mp.exp(x))


def log_ncdf(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def log_quantile(log_p):
    side, tail = (1, log_p) if log_p < -1 else (-1, mp.log(-mp.expm1(log_p)))
    return side * mp.findroot(lambda x: log_ncdf(x) / tail - 1, 1 - mp.sqrt(-2 * tail))


def lgamma(x):
    return mp.re(mp.loggamma(x))


def inc_beta(a, b, x):
    """By a series of positive terms, on whichever side it converges fast."""
    if x > (a + 1) / mp.mpf(a + b + 2):
        return 1 - inc_beta(b, a, 1 - x)
    series = mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)
    return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * series


def inv_inc_beta(a, b, p):
    x = mp.mpf(betaincinv(float(a), float(b), float(p)))
    for _ in range(3):
        x -= (inc_beta(a, b, x) - p) * mp.beta(a, b) / (x ** (a - 1) * (1 - x) ** (b - 1))
    return x


def student_t_qf(p, nu, mu, sigma):
    if abs(p - 0.5) < 1e-15:
        return mu + sigma * (p - 0.5) * mp.sqrt(nu) * mp.beta(nu / 2, 0.5)
    x = inv_inc_beta(nu / 2, 0.5, 2 * min(p, 1 - p))
    return mu + sigma * mp.sign(p - 0.5) * mp.sqrt(nu * (1 - x) / x)


def owens_t(h, a):
    def integrand(x):
        return mp.exp(-h * h * (1 + x * x) / 2) / (1 + x * x)

    return mp.quad(integrand, [0, a], method="gauss-legendre") / (2 * mp.pi)


def truncate(x):
    return mp.floor(x) if x > 0 else mp.ceil(x)


def divide(a, b):
    return int(a / b) if isinstance(a, int) else a / b


def lower_gamma(a, x):
    return x**a * mp.exp(-x) / mp.gamma(a + 1) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)


def upper_gamma(a, x):
    return 1 - lower_gamma(a, x) if x < 1.1 * a + 30 else mp.gammainc(a, x, regularized=True)


def wiener_modes(t, a, w):
    """The weight and the decay rate of each sine mode, with no drift."""
    for k in range(1, int(7 * a / mp.sqrt(t)) + 3):
        yield mp.pi / a**2 * k * mp.sin(k * mp.pi * (1 - w)), (k * mp.pi / a) ** 2 / 2


def wiener_density(y, a, t0, w, v, sv=0):
    t, distance = y - t0, a * (1 - w)
    still = mp.fsum(weight * mp.exp(-rate * t) for weight, rate in wiener_modes(t, a, w))
    if sv == 0:
        return still * mp.exp(v * distance - v * v * t / 2)
    # The trapezoid rule is exact to 30 digits for so smooth an average over the drift.
    drifts = [(v + sv * k / 4, mp.npdf(k / 4) / 4) for k in range(-60, 61)]
    return still * mp.fsum(p * mp.exp(u * distance - u * u * t / 2) for u, p in drifts)


def wiener_tails(y, a, t0, w, v):
    t, modes = y - t0, wiener_modes(y - t0, a, w)
    later = mp.fsum(weight * mp.exp(-rate * t) / (rate + v * v / 2) for weight, rate in modes)
    later *= mp.exp(v * a * (1 - w) - v * v * t / 2)
    return mp.expm1(-2 * v * a * w) / mp.expm1(-2 * v * a) - later, later


def each(*xs):
    return [(x,) for x in xs]


MODEST = each(-7.3, -0.6, -1e-9, 0.0, 0.3, 2.9)
WIDE = MODEST + each(-700.0, -38.0, 30.0)
POSITIVE = each(1e-100, 0.3, 1.0, 1.0000001, 47.0, 1e100)
UNIT = each(-0.999999, -0.3, 0.0, 1e-10, 0.7)
PROBABILITIES = each(1e-300, 1e-9, 0.2, 0.39, 0.41, 0.5, 0.5000001, 0.8, 1 - 2**-40)
BETWEEN_STEPS = each(-2.7, -0.2, 0.49999999999999994, 3.2)
GAMMA = each(1e-9, 0.4, 1.0, 1.4616, 2.0, 2.0001, 9.99, 10.0, 31.5, -0.3, -4.6, -20.0001)
PAIRS = [(1.5, -0.3), (-2.0, 7.5)]
MIXED = [*PAIRS, (7, 2), (-7, 2), (7, -2), (3, 3)]
TRUTHS = [(0, 0), (0, 3), (-2, 0), (1, 2)]
ORDERS = [(0, 0.7), (1, 3.1), (5, 12.0), (-2, 1.5)]
FACTORS = [(2.5, 0), (2.5, 4), (-3.5, 7), (2.0, 5), (6, 3), (-2, 3)]
SHAPES = [(0.5, 0.5), (1e-5, 3.0), (2.0, 2.0), (10.9, 11.1), (40.0, 3.5), (2.5, 1e12), (1e6, 2e6)]
LIMITS = [
    *((0.001, 0.5), (0.5, 1e-12), (1.0, 2.0), (3.0, 3.9), (3.0, 4.1), (4.0, 30.0)),
    *((2.5, 600.0), (60.0, 2.0), (1e4, 9900.0), (1e4, 10200.0)),
]
SHARES = [
    *((1.0, 1.0, 0.3), (2.0, 3.0, 0.5), (0.01, 0.4, 1e-9), (5.5, 0.5, 0.97), (30.0, 70.0, 0.02)),
    *((2000.0, 1000.0, 0.66), (0.5, 1e7, 1e-7)),
]
PASSAGES = [(1.3, 2.0, 0.2, 0.4, 0.7), (0.25, 3.0, 0.2, 0.6, 8.0), (2.0, 1.0, 0.1, 0.3, -1.0)]

# The oracle and points for each name.
FUNCTIONS = {
    "e": (lambda: mp.e, [()]),
    "pi": (lambda: mp.pi, [()]),
    "sqrt2": (lambda: mp.sqrt(2), [()]),
    "machine_precision": (lambda: 2.0**-52, [()]),
    "not_a_number": (lambda: math.nan, [()]),
    "positive_infinity": (lambda: math.inf, [()]),
    "negative_infinity": (lambda: -math.inf, [()]),
    "add": (operator.add, MIXED),
    "subtract": (operator.sub, MIXED),
    "multiply": (operator.mul, MIXED),
    "elt_multiply": (operator.mul, MIXED),
    "divide": (divide, MIXED),
    "elt_divide": (divide, MIXED),
    "modulus": (math.fmod, MIXED[2:]),
    "minus": (operator.neg, each(1.5, -3)),
    "plus": (operator.pos, each(1.5, -3)),
    "logical_eq": (operator.eq, MIXED),
    "logical_neq": (operator.ne, MIXED),
    "logical_lt": (operator.lt, MIXED),
    "logical_lte": (operator.le, MIXED),
    "logical_gt": (operator.gt, MIXED),
    "logical_gte": (operator.ge, MIXED),
    "logical_negation": (operator.not_, each(0, 2)),
    "logical_and": (lambda a, b: bool(a and b), TRUTHS),
    "logical_or": (lambda a, b: bool(a or b), TRUTHS),
    "abs": (abs, each(-1.5, 0.0, 2.0, -3)),
    "floor": (mp.floor, BETWEEN_STEPS),
    "ceil": (mp.ceil, BETWEEN_STEPS),
    "trunc": (truncate, BETWEEN_STEPS),
    "round": (mp.nint, BETWEEN_STEPS),
    "to_int": (int, each(-3, 4)),
    "step": (lambda x: int(x >= 0), BETWEEN_STEPS),
    "int_step": (lambda x: int(x > 0), BETWEEN_STEPS + each(0, 1)),
    "is_inf": (mp.isinf, each(1e308)),
    "is_nan": (mp.isnan, each(0.5)),
    "fmod": (lambda x, y: x - y * truncate(x / y), [(7.5, 2.0), (-7.5, 2.0), (0.7, -0.3)]),
    "fdim": (lambda x, y: max(x - y, 0), PAIRS),
    "fmax": (max, PAIRS),
    "fmin": (min, PAIRS),
    "max": (max, MIXED[2:]),
    "min": (min, MIXED[2:]),
    "fma": (lambda a, b, c: a * b + c, [(1.5, -2.0, 0.3)]),
    "square": (lambda x: x * x, MODEST),
    "sqrt": (mp.sqrt, POSITIVE),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), POSITIVE + each(-8.0)),
    "inv": (lambda x: 1 / x, POSITIVE),
    "inv_sqrt": (lambda x: x**-0.5, POSITIVE),
    "inv_square": (lambda x: x**-2, each(-0.3, 1e30)),
    "pow": (mp.power, [(2.0, 3.0), (0.3, -1.7), (1.0, 0.0), (-1.5, 3), (0.0, 1), (0.0, 2), (2, 3)]),
    "elt_pow": (mp.power, [(0.3, -1.7)]),
    "hypot": (mp.hypot, [*PAIRS, (3e200, 4e200)]),
    "ldexp": (mp.ldexp, [(1.5, 3), (-0.3, -40), (1e-10, 1020)]),
    "exp": (mp.exp, WIDE),
    "exp2": (lambda x: 2**x, WIDE),
    "expm1": (mp.expm1, MODEST + each(-38.0, 700.0)),
    "log": (mp.log, POSITIVE),
    "log2": (lambda x=None: mp.log(2) if x is None else mp.log(x, 2), [*POSITIVE, ()]),
    "log10": (lambda x=None: mp.log(10) if x is None else mp.log10(x), [*POSITIVE, ()]),
    "log1p": (mp.log1p, UNIT + POSITIVE),
    "log1m": (lambda x: mp.log1p(-x), UNIT),
    "lmultiply": (lambda a, b: a * mp.log(b), [(2.5, 0.3), (0.0, 2.0)]),
    "sin": (mp.sin, WIDE),
    "cos": (mp.cos, WIDE),
    "tan": (mp.tan, WIDE),
    "asin": (mp.asin, UNIT),
    "acos": (mp.acos, UNIT),
    "atan": (mp.atan, WIDE),
    "atan2": (mp.atan2, [*PAIRS, (0.0, 1.0)]),
    "sinh": (mp.sinh, WIDE),
    "cosh": (mp.cosh, WIDE),
    "tanh": (mp.tanh, MODEST + each(-30.0, 800.0)),
    "asinh": (mp.asinh, WIDE + each(1e200)),
    "acosh": (mp.acosh, each(1.0000001, 2.5, 1e200)),
    "atanh": (mp.atanh, UNIT),
    "logit": (lambda p: mp.log(p / (1 - p)), PROBABILITIES),
    "inv_logit": (sigmoid, WIDE + each(800.0)),
    "log1p_exp": (softplus, WIDE + each(800.0)),
    "log_inv_logit": (lambda x: -softplus(-x), WIDE + each(700.0)),
    "log1m_inv_logit": (lambda x: -softplus(x), WIDE + each(800.0)),
    "log1m_exp": (lambda x: mp.log1p(-mp.exp(x)), each(-700.0, -0.7, -0.69, -1e-15)),
    "inv_cloglog": (lambda x: -mp.expm1(-mp.exp(x)), MODEST + each(-700.0)),
    "log_inv_logit_diff": (
        lambda x, y: mp.log(sigmoid(x) - sigmoid(y)),
        [(1.0, 0.0), (0.0, -2.0), (50.0, 49.0), (-600.0, -601.0), (0.3, 0.29999)],
    ),
    "log_sum_exp": (
        lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
        [*PAIRS, (0.0, 0.0), (3.0, 3.0), (1000.0, 990.0), (0.0, -40.0)],
    ),
    "log_diff_exp": (
        lambda a, b: mp.log(mp.exp(a) - mp.exp(b)),
        [(1.5, -0.3), (1000.0, 999.9), (0.0, -40.0)],
    ),
    "log_mix": (
        lambda w, a, b: mp.log(w * mp.exp(a) + (1 - w) * mp.exp(b)),
        [(0.5, -1.0, -1.0), (0.3, -900.0, -905.0), (1e-9, 2.0, -30.0)],
    ),
    "binary_log_loss": (lambda y, p: -mp.log(p if y else 1 - p), [(0, 1e-9), (1, 0.3)]),
    "erf": (mp.erf, MODEST),
    "erfc": (mp.erfc, MODEST + each(25.0)),
    "inv_erfc": (lambda x: -log_quantile(mp.log(x / 2)) / mp.sqrt(2), each(1e-99, 0.3, 1.1, 1.9)),
    "Phi": (mp.ncdf, MODEST + each(-37.0, 8.0)),
    "Phi_approx": (lambda x: sigmoid(0.07056 * x**3 + 1.5976 * x), MODEST),
    "inv_Phi": (lambda p: log_quantile(mp.log(p)), PROBABILITIES),
    "std_normal_qf": (lambda p: log_quantile(mp.log(p)), each(0.975)),
    "std_normal_log_qf": (log_quantile, each(-1e15, -900.0, -2.0, -0.75, -0.2, -1e-30)),
    "student_t_qf": (
        student_t_qf,
        [
            (0.975, 4.0, 0.0, 1.0),
            (1e-40, 0.7, 1.0, 2.0),
            (0.5, 3.0, 1.0, 2.0),
            (0.4, 1e4, 0.0, 3.0),
        ],
    ),
    "tgamma": (mp.gamma, GAMMA),
    "lgamma": (lgamma, GAMMA + POSITIVE),
    "digamma": (mp.digamma, GAMMA + POSITIVE),
    "trigamma": (lambda x: mp.psi(1, x), GAMMA),
    "lmgamma": (
        lambda k, x: k * (k - 1) * mp.log(mp.pi) / 4 + sum(lgamma(x - j / 2) for j in range(k)),
        [(1, 0.3), (5, 7.2)],
    ),
    "beta": (mp.beta, SHAPES[:-1]),
    "lbeta": (lambda a, b: mp.log(mp.beta(a, b)), SHAPES),
    "lchoose": (
        lambda n, k: mp.log(mp.binomial(n, k)),
        [(5.0, 0.0), (6.0, 3.0), (7.5, 7.9), (-0.5, 0.2), (1e12, 3.0), (4000, 1700)],
    ),
    "choose": (math.comb, [(0, 0), (5, 2), (3, 4), (33, 16), (65536, 65534)]),
    "rising_factorial": (mp.rf, FACTORS),
    "falling_factorial": (mp.ff, FACTORS),
    "log_rising_factorial": (
        lambda x, n: lgamma(x + n) - lgamma(x),
        [*SHAPES, (3.0, 0.0), (1e12, 2.5), (50.0, -49.5), (0.5, -2.2)],
    ),
    "log_falling_factorial": (
        lambda x, n: lgamma(x + 1) - lgamma(x - n + 1),
        [(5.0, 2.0), (30.0, 30.0), (1e12, 2.5), (2.5, 0.0)],
    ),
    "gamma_p": (lower_gamma, LIMITS[:6] + LIMITS[7:]),
    "gamma_q": (upper_gamma, LIMITS[:7] + LIMITS[8:]),
    "inc_beta": (inc_beta, SHARES),
    "inv_inc_beta": (inv_inc_beta, [*SHARES[:2], *SHARES[3:], (3.0, 0.2, 1e-100)]),
    "bessel_first_kind": (mp.besselj, ORDERS),
    "bessel_second_kind": (mp.bessely, ORDERS),
    "modified_bessel_first_kind": (mp.besseli, ORDERS),
    "modified_bessel_second_kind": (mp.besselk, ORDERS),
    "log_modified_bessel_first_kind": (
        lambda v, x: mp.log(mp.besseli(v, x)),
        [(0.0, 0.01), (0.5, 24.0), (0.5, 26.0), (3.0, 1e5), (80.0, 2.0), (90.0, 700.0)],
    ),
    "owens_t": (owens_t, [(0.0, 1.0), (1.2, -0.4), (-3.0, 1.5)]),
    "lambert_w0": (mp.lambertw, each(-0.3678, -0.26, -0.24, 0.0, 1e-20, 2.0, 1e300)),
    "lambert_wm1": (lambda x: mp.re(mp.lambertw(x, -1)), each(-0.3678, -0.26, -0.24, -1e-200)),
    "hypergeometric_1F0": (lambda a, z: mp.hyper([a], [], z), [(2.5, 0.3), (-1.5, -0.9)]),
    "hypergeometric_2F1": (
        mp.hyp2f1,
        [(0.5, 1.5, 2.2, 0.0), (3.0, 2.0, 1.5, 0.9), (0.3, 4.0, 2.5, -20.0), (0.5, 1.0, 6.0, 0.99)],
    ),
    "hypergeometric_3F2": (
        mp.hyp3f2,
        [(0.5, 1.5, 2.0, 2.2, 3.0, 0.8), (1.0, 0.3, 2.0, 4.0, 1.5, -0.5)],
    ),
    "hypergeometric_pFq": (mp.hyp1f2, [(0.5, 1.5, 2.2, 40.0), (3.0, 0.4, 2.0, -2.0)]),
    "wiener_lpdf": (
        lambda *point: mp.log(wiener_density(*point)),
        [(1.3, 2.0, 0.2, 0.4, 0.7, 0.5), (3.0, 3.0, 0.2, 0.6, 8.0, 0.01)],
    ),
    "wiener_lcdf_unnorm": (lambda *point: mp.log(wiener_tails(*point)[0]), PASSAGES),
    "wiener_lccdf_unnorm": (lambda *point: mp.log(wiener_tails(*point)[1]), PASSAGES),
}

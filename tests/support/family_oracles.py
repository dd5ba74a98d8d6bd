"""Each univariate family in mpmath: its density, its two tails, and the points to try."""

from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
from mpmath import exp, log, ncdf, npdf, pi, sqrt
from support.scalar_oracles import inc_beta, lower_gamma, sigmoid, upper_gamma, wiener_density


class Family(NamedTuple):
    """The first point is an ordinary one. `tails` need only be right about the smaller."""

    density: Callable
    tails: Callable
    points: list

    def lpdf(self, *point):
        return log(self.density(*point))

    def lcdf(self, *point):
        below, above = self.tails(*point)
        return log(below) if below < above else mp.log1p(-above)

    def lccdf(self, *point):
        below, above = self.tails(*point)
        return log(above) if above < below else mp.log1p(-below)

    def cdf(self, *point):
        return exp(self.lcdf(*point))


def located(density, tails, points):
    """The family of (y, mu, sigma, *shapes) whose standard form is given."""
    return Family(
        lambda y, mu, sigma, *shapes: density((y - mu) / sigma, *shapes) / sigma,
        lambda y, mu, sigma, *shapes: tails((y - mu) / sigma, *shapes),
        points,
    )


def symmetric(density, cdf, points):
    return located(density, lambda z: (cdf(z), cdf(-z)), points)


def restated(family, arguments, points):
    """A family that is another with other parameters."""
    return Family(
        lambda y, *given: family.density(y, *arguments(*given)),
        lambda y, *given: family.tails(y, *arguments(*given)),
        points,
    )


def counted(mass, points, start=0):
    """A discrete family whose tails are sums, and are no smaller than 1e-30 at its points."""

    def tails(n, *parameters):
        below = mp.fsum(mass(k, *parameters) for k in range(start, n + 1))
        return below, 1 - below

    return Family(mass, tails, points)


def from_hazard(total):
    """Both tails, from -log(upper tail)."""
    return -mp.expm1(-total), exp(-total)


def gamma_density(y, a, b):
    return b**a * y ** (a - 1) * exp(-b * y) / mp.gamma(a)


def gamma_tails(a, x):
    above = upper_gamma(a, x)
    return lower_gamma(a, x) if above > 0.5 else 1 - above, above


def beta_tails(x, a, b):
    return inc_beta(a, b, x), inc_beta(b, a, 1 - x)


def t_density(y, nu, mu, sigma):
    kernel = (1 + ((y - mu) / sigma) ** 2 / nu) ** (-(nu + 1) / 2)
    return kernel / (sigma * sqrt(nu) * mp.beta(nu / 2, 0.5))


def t_tails(y, nu, mu, sigma):
    t2 = ((y - mu) / sigma) ** 2
    near = inc_beta(0.5, nu / 2, t2 / (nu + t2))
    far = (1 - near if near < 0.5 else inc_beta(nu / 2, 0.5, nu / (nu + t2))) / 2
    return (far, 1 - far) if y < mu else (1 - far, far)


def integral(f, points):
    """mpmath's tolerance is absolute, so the integrand is scaled to about 1."""
    with mp.workdps(38):
        scale = max(f(x) for x in points)
        return scale * mp.quad(lambda x: f(x) / scale, points, method="gauss-legendre")


def skew_normal_tails(z, alpha):
    """Owen's T as an integral over an angle, from the end that leaves nothing to cancel."""
    if abs(z) < 1e-10:
        below = mp.acot(alpha) / pi % 1 + z * npdf(0)
        return below, 1 - below
    side = -mp.sign(z)
    start = mp.atan(side * alpha)
    end = mp.atan(sqrt(max(side * alpha, 0) ** 2 + 200 / z**2))
    cuts = mp.linspace(max(start, -end), end, 5)
    tail = integral(lambda t: exp(-((z / mp.cos(t)) ** 2) / 2), cuts) / pi
    return (tail, 1 - tail) if z < 0 else (1 - tail, tail)


def delayed(y, mu, sigma, rate):
    return exp(rate * (mu - y) + (rate * sigma) ** 2 / 2) * ncdf((y - mu) / sigma - rate * sigma)


def delayed_tails(y, mu, sigma, rate):
    z, shift = (y - mu) / sigma, delayed(y, mu, sigma, rate)
    return ncdf(z) - shift, ncdf(-z) + shift


def skew_laplace_tails(z, tau):
    far = tau * exp(2 * (1 - tau) * z) if z < 0 else (1 - tau) * exp(-2 * tau * z)
    return (far, 1 - far) if z < 0 else (1 - far, far)


def von_mises_density(y, mu, kappa):
    return exp(kappa * mp.cos(y - mu)) / (2 * pi * mp.besseli(0, kappa))


def von_mises_tails(y, mu, kappa):
    angle = (y - mu + pi) % (2 * pi) - pi
    area = integral(lambda t: exp(kappa * mp.cos(t)), mp.linspace(abs(angle), pi, 5))
    far = area / (2 * pi * mp.besseli(0, kappa))
    return (far, 1 - far) if angle < 0 else (1 - far, far)


LINE = [(0.3, -0.4, 1.7), (2.0, 2.0, 0.5), (-60.0, 0.5, 2.0), (31.0, 1.0, 1.0)]
FAR = [*LINE, (-1e5, 0.0, 3.0), (1e5, 0.0, 3.0)]
SHAPED = [(1.3, 2.5, 0.8), (1e-9, 0.5, 2.0), (60.0, 3.0, 1.5), (0.02, 1.0, 1.0), (0.9, 40.0, 1.1)]
GAMMAS = [*SHAPED, (5000.0, 2.0, 1.5), (0.96, 2e4, 2e4), (3.0, 0.001, 0.001)]
DEGREES = [(1.3, 2.5), (1e-4, 3.0), (900.0, 4.0), (0.01, 90.0)]

normal = symmetric(npdf, ncdf, FAR)
gamma = Family(gamma_density, lambda y, a, b: gamma_tails(a, b * y), GAMMAS)
inv_gamma = Family(
    lambda y, a, b: gamma_density(1 / y, a, b) / y**2,
    lambda y, a, b: gamma_tails(a, b / y)[::-1],
    GAMMAS,
)
weibull = Family(
    lambda y, a, s: a / s * (y / s) ** (a - 1) * exp(-((y / s) ** a)),
    lambda y, a, s: from_hazard((y / s) ** a),
    [*SHAPED, (1e-30, 20.0, 1.0)],
)
lomax = Family(
    lambda y, mu, s, a: a / s * (1 + (y - mu) / s) ** (-a - 1),
    lambda y, mu, s, a: from_hazard(a * mp.log1p((y - mu) / s)),
    [(1.3, -0.4, 1.7, 2.5), (1e-9, 0.0, 2.0, 0.5), (1e30, 1.0, 2.0, 20.0)],
)
beta = Family(
    lambda x, a, b: x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b),
    beta_tails,
    [(0.3, 2.5, 1.7), (0.5, 1.0, 1.0), (1e-30, 20.0, 0.5), (0.999, 3.0, 200.0), (0.4, 800.0, 1e3)],
)
binomial = Family(
    lambda n, N, p: mp.binomial(N, n) * p**n * (1 - p) ** (N - n),
    lambda n, N, p: beta_tails(p, n + 1, N - n)[::-1],
    [(3, 10, 0.4), (0, 7, 1e-9), (2, 3000, 0.7), (2990, 3000, 0.1), (4100, 10000, 0.4)],
)
bernoulli = restated(binomial, lambda p: (1, p), [(0, 0.3), (0, 1e-20)])
poisson = Family(
    lambda n, rate: rate**n * exp(-rate) / mp.factorial(n),
    lambda n, rate: gamma_tails(n + 1, rate)[::-1],
    [(3, 2.2), (0, 1e-9), (2, 900.0), (400, 1.5), (10100, 1e4)],
)
neg_binomial = Family(
    lambda n, a, b: mp.binomial(n + a - 1, n) * (b / (1 + b)) ** a / (1 + b) ** n,
    lambda n, a, b: beta_tails(b / (1 + b), a, n + 1),
    [(3, 2.5, 0.6), (0, 0.01, 3.0), (900, 4.0, 2.0), (2, 700.0, 0.5)],
)

FAMILIES = {
    "normal": normal,
    "std_normal": restated(normal, lambda: (0, 1), [(0.3,), (0.0,), (-45.0,), (20.0,), (-1e25,)]),
    "student_t": Family(
        t_density,
        t_tails,
        [
            *((0.3, 3.5, -0.4, 1.7), (1.0, 4.0, 1.0, 2.0), (1e-7, 2.0, 0.0, 1.0)),
            *((-1e40, 9.0, 0.0, 1.0), (50.0, 0.3, 1.0, 2.0), (-3.0, 1e5, 0.0, 1.0)),
        ],
    ),
    "cauchy": symmetric(lambda z: 1 / (pi * (1 + z * z)), lambda z: mp.atan2(1, -z) / pi, FAR),
    "double_exponential": symmetric(
        lambda z: exp(-abs(z)) / 2, lambda z: exp(z) / 2 if z < 0 else 1 - exp(-z) / 2, FAR
    ),
    "logistic": symmetric(lambda z: sigmoid(z) * sigmoid(-z), sigmoid, FAR),
    "gumbel": located(
        lambda z: exp(-z - exp(-z)), lambda z: from_hazard(exp(-z))[::-1], [*LINE, (1e5, 0.0, 3.0)]
    ),
    "skew_normal": located(
        lambda z, alpha: 2 * npdf(z) * ncdf(alpha * z),
        skew_normal_tails,
        [
            *((0.9, -0.4, 1.7, 2.0), (1.0, 1.0, 2.0, -0.7), (-2.0, 0.0, 1.0, 0.0)),
            *((-9.0, 0.0, 1.0, 5.0), (45.0, 0.0, 1.0, 0.5), (-0.8, 0.0, 1.0, -3.0)),
        ],
    ),
    "exp_mod_normal": Family(
        lambda y, mu, sigma, rate: rate * delayed(y, mu, sigma, rate),
        delayed_tails,
        [(0.3, -0.4, 1.7, 0.8), (-20.0, 0.0, 1.0, 2.0), (900.0, 1.0, 2.0, 3.0)]
        + [(0.3, -0.4, 1.7, 200.0), (0.3, -0.4, 1.7, 1e9)],
    ),
    "skew_double_exponential": located(
        lambda z, tau: 2 * tau * (1 - tau) * exp(-2 * z * (tau - (z < 0))),
        skew_laplace_tails,
        [(0.3, -0.4, 1.7, 0.3), (-900.0, 0.0, 1.0, 0.2), (900.0, 1.0, 0.5, 0.9)],
    ),
    "gamma": gamma,
    "exponential": restated(gamma, lambda b: (1, b), DEGREES),
    "chi_square": restated(gamma, lambda nu: (nu / 2, 0.5), DEGREES),
    "inv_gamma": inv_gamma,
    "inv_chi_square": restated(inv_gamma, lambda nu: (nu / 2, 0.5), DEGREES),
    "scaled_inv_chi_square": restated(inv_gamma, lambda nu, s: (nu / 2, nu * s * s / 2), SHAPED),
    "lognormal": Family(
        lambda y, mu, sigma: npdf(log(y), mu, sigma) / y,
        lambda y, mu, sigma: normal.tails(log(y), mu, sigma),
        [*SHAPED, (1e80, 0.0, 1.0)],
    ),
    "weibull": weibull,
    "rayleigh": restated(weibull, lambda s: (2, s * sqrt(2)), DEGREES),
    "frechet": Family(
        lambda y, a, s: weibull.density(1 / y, a, 1 / s) / y**2,
        lambda y, a, s: from_hazard((s / y) ** a)[::-1],
        SHAPED,
    ),
    "loglogistic": Family(
        lambda y, a, b: b / a * (y / a) ** (b - 1) / (1 + (y / a) ** b) ** 2,
        lambda y, a, b: (1 / (1 + (a / y) ** b), 1 / (1 + (y / a) ** b)),
        [*SHAPED, (2.0, 2.0, 3.0)],
    ),
    "pareto_type_2": lomax,
    "pareto": restated(
        lomax,
        lambda low, a: (low, low, a),
        [(2.3, 1.2, 2.5), (1.000001, 1.0, 0.5), (1e30, 2.0, 20.0)],
    ),
    "uniform": Family(
        lambda y, a, b: 1 / (b - a),
        lambda y, a, b: ((y - a) / (b - a), (b - y) / (b - a)),
        [(0.3, -0.4, 1.7), (1e-12, 0.0, 2.0), (-1e-12, -2.0, 0.0)],
    ),
    "beta": beta,
    "beta_proportion": restated(
        beta,
        lambda mu, kappa: (mu * kappa, (1 - mu) * kappa),
        [(0.3, 0.6, 4.5), (0.01, 0.9, 500.0)],
    ),
    "von_mises": Family(
        von_mises_density,
        von_mises_tails,
        [
            (0.3, -0.4, 1.7),
            (1.0, 1.0, 30.0),
            (-2.0, 0.0, 19.0),
            (7.0, 0.0, 900.0),
            (3.1, 0.0, 0.01),
        ],
    ),
    "wiener": Family(
        wiener_density,
        None,
        [
            *((1.3, 2.0, 0.2, 0.4, 0.7), (0.69, 1.0, 0.2, 0.02, -1.0), (0.71, 1.0, 0.2, 0.3, 2.0)),
            *((0.11, 1.0, 0.1, 0.5, 0.0), (90.0, 0.7, 0.1, 0.9, 1.0)),
        ],
    ),
    "binomial": binomial,
    "binomial_logit": restated(
        binomial,
        lambda N, x: (N, sigmoid(x)),
        [(3, 10, 0.4), (2, 5, 0.0), (7, 7, 40.0), (1, 3000, -800.0)],
    ),
    "bernoulli": bernoulli,
    "bernoulli_logit": restated(
        bernoulli, lambda x: (sigmoid(x),), [(1, 0.4), (0, 0.0), (1, 0.0), (1, 40.0), (1, -800.0)]
    ),
    "beta_binomial": counted(
        lambda n, N, a, b: mp.binomial(N, n) * mp.beta(n + a, N - n + b) / mp.beta(a, b),
        [(3, 10, 2.5, 1.7), (0, 60, 30.0, 0.5), (38, 40, 0.5, 50.0), (4, 9, 2e9, 3e9)],
    ),
    "hypergeometric": counted(
        lambda n, N, a, b: mp.binomial(a, n) * mp.binomial(b, N - n) / mp.binomial(a + b, N),
        [(3, 8, 12, 15), (0, 30, 400, 35)],
    ),
    "discrete_range": counted(
        lambda n, low, high: mp.mpf(low <= n <= high) / (high - low + 1),
        [(1, -2, 5), (3, 3, 1000)],
        start=-2,
    ),
    "poisson": poisson,
    "poisson_log": restated(poisson, lambda x: (exp(x),), [(3, 0.7), (0, -40.0), (1000, 7.0)]),
    "neg_binomial": neg_binomial,
    "neg_binomial_2": restated(
        neg_binomial,
        lambda mu, phi: (phi, phi / mu),
        [(3, 2.5, 1.6), (0, 300.0, 0.01), (900, 4.0, 20.0), (12, 9.0, 1e4)],
    ),
    "neg_binomial_2_log": restated(
        neg_binomial,
        lambda eta, phi: (phi, phi / exp(eta)),
        [(3, 0.9, 1.6), (2, 0.0, 1.0), (0, 60.0, 0.01), (900, -30.0, 20.0), (12, 2.0, 1e4)],
    ),
    "beta_neg_binomial": counted(
        lambda n, r, a, b: mp.binomial(n + r - 1, n) * mp.beta(a + r, b + n) / mp.beta(a, b),
        [(3, 2.5, 6.0, 4.0), (0, 30.0, 0.5, 20.0), (60, 1.5, 25.0, 2.0), (150, 0.5, 2.5, 0.5)],
    ),
    "yule_simon": counted(
        lambda n, a: a * mp.beta(n, a + 1), [(3, 3.5), (1, 0.01), (60, 15.0)], start=1
    ),
}

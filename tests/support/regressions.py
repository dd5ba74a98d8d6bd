"""Data for regression formulas, and holding their programs to a density written in Python."""

import numpy as np
import pandas as pd
from scipy import stats

import instan
from instan.results.method import Method

N = 24
RANDOM = np.random.default_rng(3)
X, Z, W = RANDOM.normal(size=N), RANDOM.normal(size=N), RANDOM.uniform(0.5, 2, N)
G, H = np.arange(N) % 4, np.arange(N) // 8
Y = X / 2 + RANDOM.normal(size=N)
FRAME = pd.DataFrame({"y": Y, "x": X, "z": Z, "w": W, "g": G + 1, "h": np.array(list("abc"))[H]})
WIDE = stats.t(3, 0, 2.5).logpdf
standard = stats.norm.logpdf


def at_random_points(formula, data=FRAME, *arguments, count=3, **options):
    """A fit whose draws are arbitrary points, which costs no sampling."""
    posterior = instan.brm(formula, data, *arguments, **options, empty=True).bind()
    points = np.random.default_rng(0).uniform(-0.8, 0.8, (1, count, posterior.dimension))
    return posterior.draws_by(Method(posterior, points))


class Draw:
    """The values of one draw, by any of their names."""

    def __init__(self, fit, number):
        self.fit, self.number = fit, number

    def __getitem__(self, name):
        return self.fit[name][self.number]


def each_draw(fit, function):
    return np.array([function(Draw(fit, number)) for number in range(fit.num_draws)])


def has_density(fit, terms):
    """`terms` gives the parts of a draw's log density, and may leave out constants."""
    gradient = fit.posterior.log_density_gradient
    ours = [gradient(q, jacobian=False)[0] for q in fit.flat_points]
    wanted = each_draw(fit, lambda draw: sum(np.sum(term) for term in terms(draw)))
    assert np.isfinite(wanted).all() and np.ptp(wanted) > 0
    np.testing.assert_allclose(np.diff(ours), np.diff(wanted), rtol=1e-7, atol=1e-7)


def intercept_prior(value, y=Y):
    """The default, which follows the outcome's median and its spread."""
    spread = max(round(stats.median_abs_deviation(y, scale="normal"), 1), 2.5)
    return stats.t.logpdf(value, 3, round(np.median(y), 1), spread)

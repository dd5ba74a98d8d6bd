"""Every multivariate rng, against moments that are known exactly."""

import functools

import numpy as np
import pytest
from scipy import special, stats
from support.against_stan import compiled
from support.multivariate_cases import DRAWN, paths

DRAWS = 40_000
MU = np.array([1.0, -2.0, 0.5])
SIGMA = np.array([[2.0, 0.6, -0.4], [0.6, 1.0, 0.3], [-0.4, 0.3, 0.5]])
THETA = np.array([0.2, 0.0, 0.5, 0.3])
ALPHA = np.array([0.2, 2.0, 0.7])
CUTS = np.array([-1.0, 0.2, 1.5])
MOVES = np.array([[0.1, 0.9, 0.0], [0.3, 0.3, 0.4], [0.5, 0.2, 0.3]])
FIRST = np.array([0.6, 0.3, 0.1])


def categories(p):
    """Compares the frequency of each outcome."""
    return lambda y: (y[:, None] == np.arange(1, len(p) + 1), p)


def moments(mean, covariance):
    def compare(y):
        gaps = y.reshape(len(y), -1) - np.ravel(mean)
        products = np.einsum("ni,nj->nij", gaps, gaps).reshape(len(y), -1)
        return np.hstack([gaps, products]), np.r_[0 * gaps[0], np.ravel(covariance)]

    return compare


def spreads(mean, variance):
    def compare(y):
        return np.hstack([y, (y - mean) ** 2]), np.vstack([mean, variance])

    return compare


def family(oracle):
    return spreads(oracle.mean(), oracle.var())


def factored(compare):
    def of_factor(lower):
        assert (np.triu(lower, 1) == 0).all() and (np.diagonal(lower, 0, 1, 2) > 0).all()
        return compare(lower @ lower.transpose(0, 2, 1))

    return of_factor


def counts(p, trials):
    return moments(trials * p, trials * (np.diag(p) - np.outer(p, p)))


def ordinal(cdf):
    return categories(np.diff(np.r_[0, cdf(CUTS - 0.4), 1]))


def hidden_paths(y):
    every, mass = paths(SIGMA, MOVES, FIRST)
    return (y[:, None] == every + 1).all(2), mass / mass.sum()


LKJ = spreads(np.eye(4), (1 - np.eye(4)) / (2 * 1.5 + 3))
WISHART, INVERSE = family(stats.wishart(4.5, SIGMA)), family(stats.invwishart(16, SIGMA))
MIXED = stats.dirichlet_multinomial(ALPHA + 0.5, 9)
EXPECTED = {
    "multi_normal_rng": moments(MU, SIGMA),
    "multi_normal_cholesky_rng": moments([MU, -MU], np.kron(np.eye(2), SIGMA)),
    "multi_student_t_rng": moments(MU, SIGMA * 9 / 7),
    "multi_student_t_cholesky_rng": moments(MU, SIGMA * 9 / 7),
    "lkj_corr_rng": LKJ,
    "lkj_corr_cholesky_rng": factored(LKJ),
    "wishart_rng": WISHART,
    "wishart_cholesky_rng": factored(WISHART),
    "inv_wishart_rng": INVERSE,
    "inv_wishart_cholesky_rng": factored(INVERSE),
    "categorical_rng": categories(THETA),
    "categorical_logit_rng": categories(special.softmax(MU)),
    "multinomial_rng": counts(THETA, 9),
    "multinomial_logit_rng": counts(special.softmax(MU), 9),
    "dirichlet_rng": moments(ALPHA / ALPHA.sum(), stats.dirichlet(ALPHA).cov()),
    "dirichlet_multinomial_rng": moments(MIXED.mean(), MIXED.cov()),
    "ordered_logistic_rng": ordinal(special.expit),
    "ordered_probit_rng": ordinal(special.ndtr),
    "bernoulli_logit_glm_rng": lambda y: (y, special.expit(CUTS + SIGMA @ MU)),
    "hmm_latent_rng": hidden_paths,
}


@functools.cache
def draws():
    drawn = "\n".join(f"{kind} {name}_ = {name}({given});" for name, (kind, given) in DRAWN.items())
    code = f"""
        data {{
          vector[3] mu, alpha, cuts, first; vector[4] theta; matrix[3, 3] Sigma, L, moves;
        }}
        generated quantities {{ {drawn} }}
    """
    data = {"mu": MU, "alpha": ALPHA, "cuts": CUTS, "first": FIRST, "theta": THETA}
    data |= {"Sigma": SIGMA, "L": np.linalg.cholesky(SIGMA), "moves": MOVES}
    bound = compiled(code, data).bound
    rows = bound.outputs(np.empty((DRAWS, 0)), 1, 0)[0]
    return {
        v.name[:-1]: rows[:, v.offset : v.offset + v.size].reshape(DRAWS, *v.shape)
        for v in bound.variables
    }


@pytest.mark.parametrize("name", DRAWN)
def test_draws_have_the_right_moments(name):
    statistics, wanted = EXPECTED[name](draws()[name])
    error = statistics.std(0) / np.sqrt(DRAWS)
    assert (np.abs(statistics.mean(0) - wanted) <= 5.5 * error + 1e-12).all()

"""A use of every multivariate density. `against_stan` declares the variables."""

import itertools
import re

import numpy as np
from scipy import linalg, stats
from support.against_stan import PARAMETERS, Group


def densities(lines):
    """A marked call is also tried as `~` treats it: with all variables free, one, or none.

    Where the mark is `+`, only slopes are compared once a variable is fixed. For those families
    stanli keeps other constants than instan does.
    """
    cases, loose = [], set()
    for line in lines.strip().splitlines():
        cases.append(line.rstrip(" *+"))
        if line.endswith(("*", "+")):
            dropping = re.sub(r"_lp([dm]f)", r"_lup\1", cases[-1])
            names = [word for word in re.findall(r"\w+", line) if word in PARAMETERS]
            fixings = ["|".join(x for x in names if x != free) for free in [*names, None]]
            partly = [re.sub(rf"\b({fixed})\b", r"\1_", dropping) for fixed in fixings if fixed]
            cases += [dropping, *partly]
            loose.update(partly if line.endswith("+") else ())
    return Group("\n".join(cases), up_to_a_constant=frozenset(loose))


GROUPS = {}

GROUPS["normal"] = densities("""
multi_normal_lpdf(v | w, S) *
multi_normal_lpdf(vs | r, S)
multi_normal_lpdf(rs | ws, S)
multi_normal_cholesky_lpdf(vs | w, L) *
multi_normal_cholesky_lpdf(r | ws, L)
multi_normal_prec_lpdf(vs | w, S) *
multi_student_t_lpdf(vs | p, w, S) +
multi_student_t_cholesky_lpdf(v | p, ws, L) +
multi_gp_lpdf(A | S, pv) +
multi_gp_cholesky_lpdf(A | L, pv) +
""")

GROUPS["matrices"] = densities("""
lkj_corr_lpdf(Rho | p) +
lkj_corr_lpdf(Rho | 1)
lkj_corr_cholesky_lpdf(F | p) +
lkj_cov_lpdf(S | v, pv, p) +
wishart_lpdf(S | N + p, U) +
inv_wishart_lpdf(S | N + p, U) +
wishart_cholesky_lpdf(L | N + p, K) +
inv_wishart_cholesky_lpdf(L | N + p, K) +
""")

GROUPS["categories"] = densities("""
categorical_lpmf(ks | theta) *
categorical_lpmf(N | theta)
categorical_logit_lpmf(ks | v) *
categorical_logit_lpmf(1 | 900 * v)
multinomial_lpmf(ns | theta) +
multinomial_logit_lpmf(ns | v) +
dirichlet_lpdf(theta | pv) *
dirichlet_lpdf(thetas | pv')
dirichlet_multinomial_lpmf(ns | pv) +
ordered_logistic_lpmf(grades | u, cuts) *
ordered_logistic_lpmf(grades | 60 * u, cutss)
ordered_logistic_lpmf(2 | cuts[1], cuts)
""")

GROUPS["regressions"] = densities("""
normal_id_glm_lpdf(u | X, a, v, p) *
normal_id_glm_lpdf(b | X, u, v, pu)
normal_id_glm_lpdf(u | r, a, v, p)
bernoulli_logit_glm_lpmf(flips | X, a, v) *
bernoulli_logit_glm_lpmf(flips | r, u, v) ==> bernoulli_logit_lpmf(flips | u + r * v)
poisson_log_glm_lpmf(ks | X, u, v) *
poisson_log_glm_lpmf(3 | X, a, v) ==> poisson_log_lpmf(3 | a + X * v)
neg_binomial_2_log_glm_lpmf(ks | X, a, v, p)
binomial_logit_glm_lpmf(flips | ks, X, a, v) *
binomial_logit_glm_lpmf(1 | 4, X, u, v)
ordered_logistic_glm_lpmf(grades | X, v, cuts) *
ordered_logistic_glm_lpmf(grades | r, v, cuts) ==> \
ordered_logistic_lpmf(grades | rep_vector(r * v, M), cuts)
categorical_logit_glm_lpmf(ks | X, v, A) *
categorical_logit_glm_lpmf(2 | X, v, A)
categorical_logit_glm_lpmf(ks | r, v, A) ==> categorical_logit_lpmf(ks | v + (r * A)')
""")


def paths(logs, moves, first):
    """Every sequence of hidden states, and its joint density with the observations."""
    states, steps = logs.shape
    every = np.array(list(itertools.product(range(states), repeat=steps)))
    prior = first[every[:, 0]] * moves[every[:, :-1], every[:, 1:]].prod(1)
    return every, prior * np.exp(logs[every, range(steps)].sum(1))


def smoothed(logs, moves, first):
    every, mass = paths(logs, moves, first)
    return np.array([mass @ (every == state) for state in range(len(first))]) / mass.sum()


def _joint_normal(y, design, move, noise, shocks, mean, spread):
    """The dynamic linear model as one Gaussian: each observation is linear in all the shocks."""
    steps = y.shape[1]
    power = np.linalg.matrix_power
    reach = np.block(
        [
            [design.T @ power(move, max(t - k, 0)) * (k <= t) for k in range(steps + 1)]
            for t in range(1, steps + 1)
        ]
    )
    covariance = reach @ linalg.block_diag(spread, *[shocks] * steps) @ reach.T
    covariance += np.kron(np.eye(steps), noise)
    return stats.multivariate_normal.logpdf(y.T.ravel(), reach[:, : len(mean)] @ mean, covariance)


def _probit(y, eta, cuts):
    y, eta, cuts = np.atleast_1d(y), np.atleast_1d(eta), np.atleast_2d(cuts)
    edges = np.pad(cuts - eta[:, None], [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
    low, high = (np.take_along_axis(edges, y[:, None] + k, 1) for k in (-1, 0))
    near = np.clip(0, low, high)
    # A truncated density is the full one over the interval's probability.
    return np.sum(stats.norm.logpdf(near) - stats.truncnorm.logpdf(near, low, high))


GROUPS["beyond stanli"] = Group(
    """
hmm_marginal(R, P, theta) ==> log(paths(R, P, theta)[1].sum())
hmm_marginal(R - 900, P, theta) + 900 * M ==> log(paths(R, P, theta)[1].sum())
hmm_hidden_state_prob(R_, P_, theta_) ==> smoothed(R_, P_, theta_)
gaussian_dlm_obs_lpdf(R | A, B / N, S, U, v, S) ==> joint(R, A, B / N, S, U, v, S)
gaussian_dlm_obs_lpdf(X | R, B / N, pu, 0 * U, v, S) ==> joint(X, R, B / N, diag(pu), 0 * U, v, S)
ordered_probit_lpmf(grades | u, cuts) ==> probit(grades, u, cuts)
ordered_probit_lpmf(grades | 40 * u, cutss) ==> probit(grades, 40 * u, cutss)
ordered_probit_lpmf(2 | a, cuts) ==> probit(2, a, cuts)
multi_gp_lpdf(X | S, pu) ==> matrix_normal(rowcov=diag(1 / pu), colcov=S).logpdf(X)
""",
    tolerance=1e-7,
    python={"paths": paths, "smoothed": smoothed, "joint": _joint_normal, "probit": _probit}
    | {"log": np.log, "diag": np.diag, "matrix_normal": stats.matrix_normal},
)

# Each rng, with the type of its draw and its arguments.
DRAWN = {
    "multi_normal_rng": ("vector[3]", "mu, Sigma"),
    "multi_normal_cholesky_rng": ("array[2] vector[3]", "{mu', -mu'}, L"),
    "multi_student_t_rng": ("vector[3]", "9, mu, Sigma"),
    "multi_student_t_cholesky_rng": ("vector[3]", "9, mu, L"),
    "lkj_corr_rng": ("corr_matrix[4]", "4, 1.5"),
    "lkj_corr_cholesky_rng": ("cholesky_factor_corr[4]", "4, 1.5"),
    "wishart_rng": ("cov_matrix[3]", "4.5, Sigma"),
    "wishart_cholesky_rng": ("matrix[3, 3]", "4.5, L"),
    "inv_wishart_rng": ("cov_matrix[3]", "16, Sigma"),
    "inv_wishart_cholesky_rng": ("matrix[3, 3]", "16, L"),
    "categorical_rng": ("int", "theta"),
    "categorical_logit_rng": ("int", "mu"),
    "multinomial_rng": ("array[4] int", "theta, 9"),
    "multinomial_logit_rng": ("array[3] int", "mu, 9"),
    "dirichlet_rng": ("simplex[3]", "alpha"),
    "dirichlet_multinomial_rng": ("array[3] int", "alpha + 0.5, 9"),
    "ordered_logistic_rng": ("int", "0.4, cuts"),
    "ordered_probit_rng": ("int", "0.4, cuts"),
    "bernoulli_logit_glm_rng": ("array[3] int", "Sigma, cuts, mu"),
    "hmm_latent_rng": ("array[3] int", "Sigma, moves, first"),
}

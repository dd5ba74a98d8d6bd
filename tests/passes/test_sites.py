"""The locations, scales and multipliers that the sampler is told about."""

import numpy as np
import pytest

import instan
from instan.compiler.backend import Workspace

DATA = {"J": 6, "g": [1, 2, 3, 4, 5, 6] * 3, "y": np.linspace(-1, 1, 18)}


def bind(declaration, model):
    code = f"""data {{ int J; array[18] int g; vector[18] y; }}
    parameters {{ real m; real<lower=0> s; {declaration}; }}
    model {{ m ~ std_normal(); s ~ exponential(1); {model} }}"""
    return instan.Model(code=code).bind(DATA).bound


def evaluate(bound, q):
    out, entry = np.full(3 * len(q) + 1, np.nan)[:-1], bound.sites.evaluate
    entry.code(Workspace(), entry.env, np.append(q, 0)[:-1], out)
    return out.reshape(3, -1)


@pytest.mark.filterwarnings("ignore::instan.errors.InstanWarning")
@pytest.mark.parametrize(
    ("declaration", "model", "expected"),
    [
        (
            "vector[J] u",
            "u ~ std_normal(); y[1:6] ~ normal(u .* exp(0 * y[1:6] * m) * s, 1);",
            (0, 1, 2),
        ),
        ("vector[J] u", "u ~ normal(m, s);", (0.3, 2, np.nan)),
        (
            "vector[J] u",
            "for (j in 1:J) target += student_t_lpdf(u[j] | 4, 2 * m, s);",
            (0.6, 2, np.nan),
        ),
        ("vector<lower=0>[J] u", "u ~ lognormal(m, s); y ~ normal(u[g], 1);", (0.3, 2, np.nan)),
        ("vector[J] u", "u ~ std_normal(); y ~ normal(m + s * u[g], 1);", (0, 1, 2)),
        (
            "vector<offset=m, multiplier=s>[J] u",
            "u ~ normal(m, s); y ~ normal(u[g], 1);",
            (0, 1, 2),
        ),
        (
            "vector[J] u",
            "u ~ multi_normal_cholesky(rep_vector(m, J), s * identity_matrix(J));",
            (0.3, 2, np.nan),
        ),
    ],
)
def test_sites_and_their_pull_back(declaration, model, expected):
    bound = bind(declaration, model)
    q = np.array([0.3, np.log(2), *np.linspace(-1, 1, 6)])
    np.testing.assert_allclose(evaluate(bound, q)[:, 2:], np.tile(expected, (6, 1)).T)

    weights, pulled, entry = (
        np.random.default_rng(0).normal(size=25)[:-1],
        np.zeros(9)[:-1],
        bound.sites.pull_back,
    )
    entry.code(Workspace(), entry.env, np.append(q, 0)[:-1], weights, pulled)
    steps = [(evaluate(bound, q + h) - evaluate(bound, q - h)) / 2e-6 for h in 1e-6 * np.eye(8)]
    assert pulled == pytest.approx([np.nansum(step.ravel() * weights) for step in steps], abs=1e-6)


def test_a_scale_that_branches_on_its_own_coordinate_shows_it():
    bound = bind("real u", "u ~ normal(m, u > 0 ? 1 : s);")
    assert np.isnan(evaluate(bound, np.array([0.0, 0.0, np.nan]))[1, 2])


def test_a_tiny_non_centred_vector_has_its_multiplier():
    bound = bind("vector[3] u", "u ~ std_normal(); y[1:3] ~ normal(m + s * u, 1);")
    assert evaluate(bound, np.array([0.3, np.log(2), 1, 2, 3]))[2, 2:] == pytest.approx([2] * 3)


def test_a_model_without_a_hierarchy_has_none():
    assert bind("vector[J] u", "u ~ normal(0, 3); y ~ normal(m + u[g], s);").sites is None

"""Collapsed likelihoods equal the plain sum over rows, and are short."""

import numpy as np
import pytest
from scipy import special, stats

import instan

pytestmark = pytest.mark.filterwarnings("ignore::instan.errors.InstanWarning")

DECLARED = """
data { int N; int K; int J; vector[N] x; vector[N] y; matrix[N, K] X;
  array[N] int g; array[N] int n; }
parameters { real a; real s; vector[J] u; vector[K] b; }
"""
CASES = {
    "y ~ normal(a + u[g] .* x + X * b, exp(s));": lambda x, y, X, g, n, a, s, u, b: (
        stats.norm.logpdf(y, a + u[g - 1] * x + X @ b, np.exp(s))
    ),
    "for (i in 1:N) y[i] ~ normal(a * y[i] - x[i] / 3, exp(u[g[i]]));": (
        lambda x, y, X, g, n, a, s, u, b: stats.norm.logpdf(y, a * y - x / 3, np.exp(u[g - 1]))
    ),
    "y ~ normal(a * y + s * exp(u[g] .* x), 2);": lambda x, y, X, g, n, a, s, u, b: (
        stats.norm.logpdf(y, a * y + s * np.exp(u[g - 1] * x), 2)
    ),
    "for (i in 1:N) n[i] ~ bernoulli_logit(sum(u[1:g[i]]));": lambda x, y, X, g, n, a, s, u, b: (
        stats.bernoulli.logpmf(n, special.expit(u.cumsum()[g - 1]))
    ),
    "n ~ bernoulli_logit(u[g] + X * b);": lambda x, y, X, g, n, a, s, u, b: stats.bernoulli.logpmf(
        n, special.expit(u[g - 1] + X @ b)
    ),
}


def simulate(rng, rows, groups=7, columns=9):
    return {
        "x": rng.integers(-1, 2, rows) * 0.5,
        "y": rng.normal(size=rows),
        "X": rng.integers(0, 2, (rows, 4))[:, np.arange(columns) % 4] * 1.0,
        "g": rng.integers(1, groups + 1, rows),
        "n": rng.integers(0, 2, rows),
    }, {"N": rows, "K": columns, "J": groups}


@pytest.mark.parametrize("statement", CASES)
def test_values_and_gradients_are_unchanged(statement):
    rng, model = np.random.default_rng(3), instan.Model(code=f"{DECLARED} model {{ {statement} }}")
    for rows in (5, 9, 30, 2000):
        columns, sizes = simulate(rng, rows)
        posterior = model.bind(columns | sizes)

        def plain(q, columns=columns):
            return CASES[statement](*columns.values(), q[0], q[1], q[2:9], q[9:]).sum()

        q, other = rng.normal(size=(2, posterior.dimension)) * 0.5
        lp, gradient = posterior.log_density_gradient(q)
        assert lp - posterior.log_density_gradient(other)[0] == pytest.approx(
            plain(q) - plain(other), rel=1e-11
        )
        slopes = [(plain(q + h) - plain(q - h)) / 2e-5 for h in 1e-5 * np.eye(len(q))]
        assert gradient == pytest.approx(slopes, rel=1e-6, abs=1e-5)
    # The estimate counts operations, so it shows the number of rows that are left.
    columns, sizes = simulate(rng, 100_000)
    assert model.bind(columns | sizes).bound.gradient_cost < 2 * posterior.bound.gradient_cost


def test_a_matrix_product_with_no_repeated_rows():
    rng = np.random.default_rng(1)
    columns, sizes = simulate(rng, 1301)
    x, n, q = rng.normal(size=(1301, 9)), columns["n"], rng.normal(size=18)
    model = "model { n ~ bernoulli_logit(X * b + X * rep_vector(0.1, K)); }"
    posterior = instan.Model(code=DECLARED + model).bind(columns | sizes | {"X": x})
    expected = x.T @ (n - special.expit(x @ (q[9:] + 0.1)))
    assert posterior.log_density_gradient(q)[1][9:] == pytest.approx(expected, rel=1e-11)


def test_a_regression_on_large_numbers_keeps_its_digits():
    code = """data { int N; vector[N] x; vector[N] y; } parameters { real a; real b; }
    model { y ~ normal(a + b * x, 1); }"""
    x = 1e7 + np.arange(500.0)
    noise = np.random.default_rng(0).integers(-2, 3, 500)
    posterior = instan.Model(code=code).bind({"N": 500, "x": x, "y": 3 * x + 5 + noise})
    assert posterior.log_density_gradient([5, 3])[0] == pytest.approx(
        -0.5 * noise @ noise, rel=1e-7
    )


def test_data_in_a_branch_that_they_switch_off_are_left_alone():
    code = """data { int use; int N; int many; vector[N] x; } parameters { real b; } model {
      b ~ std_normal();
      if (use) { x ~ normal(b * log(x), 1); for (i in 1:many) target += b * log(i); }
    }"""
    data = {"use": 0, "N": 30, "many": 2**31 - 1, "x": -np.ones(30)}
    assert instan.Model(code=code).bind(data).log_density_gradient([2.0])[0] == -2


def test_a_branch_on_a_sum_of_data_may_hold_a_likelihood():
    code = """data { int N; vector[N] x; } parameters { real b; }
    model { if (sum(x) > 0) x ~ normal(b, 1); else x ~ normal(b, 2); }"""
    for sign, variance in ((1, 1), (-1, 4)):
        x = sign * np.arange(30.0)
        _, gradient = instan.Model(code=code).bind({"x": x}).log_density_gradient([0.5])
        assert gradient == pytest.approx([(x - 0.5).sum() / variance])


def test_a_scalar_loop_and_its_vectorised_twin_cost_the_same():
    head = "data { int N; vector[N] x; array[N] int n; } parameters { real a; real b; } model "
    twins = (
        "{ n ~ poisson_log(a + b * x); }",
        "{ vector[N] m; for (i in 1:N) m[i] = a + b * x[i];"
        "for (i in 1:N) n[i] ~ poisson_log(m[i]); }",
    )
    data = {"N": 99, "x": np.linspace(0, 1, 99), "n": np.arange(99) % 5}
    first, second = (instan.Model(code=head + model).bind(data) for model in twins)
    assert first.bound.gradient_cost == second.bound.gradient_cost
    assert first.log_density_gradient([0.1, 0.2])[0] == second.log_density_gradient([0.1, 0.2])[0]

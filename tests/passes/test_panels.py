"""Likelihoods with loops inside their rows equal the plain sum, and repeated rows cost nothing."""

import tracemalloc

import numpy as np
import pytest
from scipy import special, stats

import instan

pytestmark = pytest.mark.filterwarnings("ignore::instan.errors.InstanWarning")

HEAD = """
functions {
  real levels_lpmf(array[] int y, array[] int m, vector b) {
    real lp = 0;
    for (i in 1:size(y)) lp += log(softmax(cumulative_sum(b[1:m[i]]))[min(y[i] + 1, m[i])]);
    return lp;
  }
}
data { int N; int T; array[N] int m; array[N, T] int y; matrix[N, T] z; }
parameters { vector[T] b; }
"""


def filled_then_read(m, y, z, b):
    share = special.expit(np.cumsum(b * y, axis=1))
    return (stats.bernoulli.logpmf(y, share) * (np.arange(len(b)) < m[:, None])).sum()


def levels(m, y, z, b):
    pairs = zip(m, np.minimum(y[:, 0], m - 1), strict=True)
    return sum(special.log_softmax(b[:size].cumsum())[level] for size, level in pairs)


CASES = {
    """matrix[N, T] p;
    for (i in 1:N) {
      p[i, 1] = b[1] * y[i, 1];
      for (t in 2:T) p[i, t] = p[i, t - 1] + b[t] * y[i, t];
    }
    for (i in 1:N) for (t in 1:m[i]) y[i, t] ~ bernoulli_logit(p[i, t]);""": filled_then_read,
    """matrix[T, N] p = rep_matrix(0, T, N);
    for (i in 1:N) for (t in 1:T) p[t, i] = p[max(t - 1, 1), i] + b[t] * y[i, t];
    for (i in 1:N) y[i, 1:m[i]] ~ bernoulli_logit(p[1:m[i], i]);""": filled_then_read,
    "y[:, 1] ~ levels(m, b);": levels,
    """vector[T] parts;
    for (i in 1:N) {
      for (t in 1:T) parts[t] = b[t] * y[i, t];
      target += parts[m[i]] - log_sum_exp(parts);
    }""": lambda m, y, z, b: special.log_softmax(b * y, axis=1)[np.arange(len(m)), m - 1].sum(),
    "for (i in 1:N) for (t in m[i]:T) if (y[i, t]) target += normal_lpdf(b[t] | 1, 2);": (
        lambda m, y, z, b: (
            stats.norm.logpdf(b, 1, 2) * y * (np.arange(len(b)) >= m[:, None] - 1)
        ).sum()
    ),
    "for (i in 1:N) for (t in 1:T) target += normal_lpdf(z[i, t] | b[t] + b[1] * m[i], 2);": (
        lambda m, y, z, b: stats.norm.logpdf(z, b + b[0] * m[:, None], 2).sum()
    ),
}


def simulate(rng, rows, times):
    kinds = rng.integers(0, 30, rows)
    m, y = rng.integers(1, times + 1, 30)[kinds], rng.integers(0, 2, (30, times))[kinds]
    return {"m": m, "y": y, "z": rng.normal(size=(rows, times))}, {"N": rows, "T": times}


@pytest.mark.parametrize("times", [3, 12])
@pytest.mark.parametrize("statements", CASES, ids=range(len(CASES)))
def test_values_and_gradients_are_unchanged(statements, times):
    rng, model = np.random.default_rng(5), instan.Model(code=f"{HEAD} model {{ {statements} }}")
    for rows in (9, 301):
        columns, sizes = simulate(rng, rows, times)
        posterior, q = model.bind(columns | sizes), rng.normal(size=times) * 0.5

        def plain(q, columns=columns):
            return CASES[statements](*columns.values(), q)

        lp, gradient = posterior.log_density_gradient(q)
        assert lp == pytest.approx(plain(q), rel=1e-11)
        slopes = [(plain(q + h) - plain(q - h)) / 2e-5 for h in 1e-5 * np.eye(times)]
        assert gradient == pytest.approx(slopes, rel=1e-6, abs=1e-5)
    columns, sizes = simulate(rng, 30_000, times)
    assert model.bind(columns | sizes).bound.gradient_cost < 5 * posterior.bound.gradient_cost


def test_a_row_that_reads_the_one_before_it_is_not_taken_for_its_own():
    code = f"""{HEAD} model {{
      vector[N * T] flat = rep_vector(0, N * T);
      matrix[N, T] p;
      for (i in 1:N) for (t in 1:T) {{ p[i, t] = b[t] * z[i, t]; flat[(i - 1) * T + t] = p[i, t]; }}
      for (i in 1:N) target += p[max(i - 1, 1), m[i]] + flat[max((i - 1) * T - m[i], 1)];
    }}"""
    rng = np.random.default_rng(2)
    (columns, sizes), b, i = simulate(rng, 40, 11), rng.normal(size=11), np.arange(40)
    p, m = b * columns["z"], columns["m"]
    expected = p[np.maximum(i - 1, 0), m - 1] + p.ravel()[np.maximum(i * 11 - m - 1, 0)]
    lp, _ = instan.Model(code=code).bind(columns | sizes).log_density_gradient(b)
    assert lp == pytest.approx(expected.sum(), rel=1e-12)


@pytest.mark.parametrize("term", ["square(b * (x[i] - x[j]))", "square(b * x[i + j - 1])"])
def test_all_pairs_need_no_memory_for_each(term):
    code = f"""data {{ int N; vector[2 * N] x; }} parameters {{ real b; }}
    model {{ for (i in 1:N) {{ real t = 0; for (j in 1:N) t += {term}; target += -sqrt(t); }}
      for (i in 1:N) for (j in 1:N) target += -{term}; }}"""
    model, x = instan.Model(code=code), np.random.default_rng(0).normal(size=4000)
    model.bind({"N": 20, "x": x[:40]})
    tracemalloc.start()
    model.bind({"N": 2000, "x": x}).log_density_gradient([0.5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000**2


def test_a_check_that_is_the_same_in_every_lane_passes():
    code = """data { int N; matrix[N, 6] X; } parameters { vector[6] b; real<lower=0> s; }
    model { for (j in 1:6) for (i in 1:N) target += normal_lpdf(X[i, 1] | X[i] * b, s); }"""
    x, q = np.random.default_rng(0).normal(size=(32, 6)), np.linspace(-1, 0.5, 7)
    lp, _ = instan.Model(code=code).bind({"X": x}).log_density_gradient(q)
    assert lp == pytest.approx(6 * stats.norm.logpdf(x[:, 0], x @ q[:6], np.exp(0.5)).sum() + 0.5)


def test_a_failed_check_in_an_inner_loop_names_its_own_cell():
    code = f"""{HEAD} model {{
      for (i in 1:N) {{ vector[m[i]] s = exp(b[1:m[i]]) + z[i, 1:m[i]]'; 1 ~ poisson(s); }}
    }}"""
    z, m = np.ones((21, 11)), np.arange(21) % 11 + 1
    z[13, 2], z[12, 9] = -7, -9  # the second is past the end of its row
    data = {"N": 21, "T": 11, "m": m, "y": np.zeros((21, 11), int), "z": z}
    with pytest.raises(instan.SamplingError, match=r"s\[3\] is -6"):
        instan.Model(code=code).sample(data, inits={"b": np.zeros(11)}, seed=1)

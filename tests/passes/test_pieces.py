"""Loops that threads share give the numbers of loops that they do not."""

import threading

import numpy as np
import pytest
from scipy import special

import instan
from instan.compiler import program
from instan.compiler.backend import Workspace
from instan.compiler.backend.crew import Crew
from instan.compiler.passes import pieces

HEAD = """
data { int N, J; matrix[N, 3] X; array[N] int g, y; }
parameters { vector[3] b; vector[J] a; }
"""
BODIES = {
    "rows": "y ~ bernoulli_logit(X * b + a[g]);",
    "stored": """vector[N] mu; for (n in 1:N) mu[n] = tanh(X[n] * b + a[g[n]]);
        y ~ bernoulli_logit(mu - mean(mu));""",
    "search": """for (n in 1:N) {
        real x = 3 + exp(X[n] * b + a[g[n]]); while (x > 2) x = sqrt(x); target += -x; }""",
    "recurrence": """real x = 0;
        for (n in 1:N) { x = tanh(x + X[n] * b + a[g[n]]); y[n] ~ bernoulli_logit(x); }""",
}


def rows(count):
    random = np.random.default_rng(count)
    g, y = random.integers(1, 21, count), random.integers(0, 2, count)
    return {"J": 20, "X": random.normal(size=(count, 3)), "g": g, "y": y}


@pytest.fixture
def small_pieces(monkeypatch, tmp_path):
    monkeypatch.setenv("INSTAN_CACHE", str(tmp_path))
    monkeypatch.setattr(pieces, "_LEAST_WORK", 1.0)
    monkeypatch.setattr(pieces, "_WORK_PER_SUM", 0.0)
    monkeypatch.setattr(program, "_MANY_NUMBERS", 0)


def gradient(posterior, q, helpers=0):
    """The log density and its gradient, the failure, and how many helpers were called on."""
    workspace, entry = Workspace(), posterior.bound.gradient
    crew, slopes = helpers and Crew(workspace, helpers), np.zeros(len(q) + 1)
    value = entry.code(workspace, entry.env, np.append(q, 0)[:-1], slopes[:-1])
    return np.r_[value, slopes[:-1]], workspace.failure(), crew and len(crew.workspaces)


@pytest.mark.parametrize("name", BODIES)
def test_any_number_of_threads_gives_the_plain_loops_result(name, request):
    code, q = f"{HEAD} model {{ {BODIES[name]} }}", np.random.default_rng(1).normal(size=23) / 2
    counts = 9, 100, 1001
    plain = [gradient(instan.Model(code=code).bind(rows(n)), q)[0] for n in counts]
    request.getfixturevalue("small_pieces")
    model = instan.Model(code=f"{code} ")
    for count, wanted in zip(counts, plain, strict=True):
        posterior = model.bind(rows(count))
        alone, (shared, _, helpers) = gradient(posterior, q)[0], gradient(posterior, q, 3)
        np.testing.assert_allclose(alone, wanted, rtol=1e-11, atol=1e-12)
        np.testing.assert_array_equal(shared, alone)
    assert helpers == 3 or name == "recurrence"


@pytest.mark.parametrize("shard", ["[lp]'", "rep_vector(lp / (1 + y[1]), 1 + y[1])"])
def test_summed_shards_are_shared_and_match_the_closed_form(small_pieces, shard):
    code = f"""
    functions {{
      vector shard(vector b, vector a, data array[] real x, data array[] int y) {{
        real lp = bernoulli_logit_lpmf(y | a[1] + b[1] * to_vector(x));
        return {shard};
      }}
    }}
    data {{ int J, M; array[J, M] real x; array[J, M] int y; }}
    parameters {{ vector[1] b; array[J] vector[1] a; }}
    model {{ target += sum(map_rect(shard, b, a, x, y)); }}
    """
    random = np.random.default_rng(2)
    x, y, q = random.normal(size=(40, 30)), random.integers(0, 2, (40, 30)), random.normal(size=41)
    posterior, odds = instan.Model(code=code).bind({"x": x, "y": y}), q[1:, None] + q[0] * x
    errors, value = y - special.expit(odds), special.log_expit((2 * y - 1) * odds).sum()
    shared, _, helpers = gradient(posterior, q, 3)
    np.testing.assert_allclose(shared, np.r_[value, (errors * x).sum(), errors.sum(axis=1)])
    np.testing.assert_array_equal(shared, gradient(posterior, q)[0])
    assert helpers == 3


def test_the_first_failure_is_the_one_reported(small_pieces):
    body = "for (n in 1:N) y[n] ~ bernoulli(inv_logit(a[g[n]]) + b[1] * X[n, 1]);"
    posterior = instan.Model(code=f"{HEAD} model {{ {body} }}").bind(rows(5000))
    q = np.r_[0.2, np.zeros(22)]
    alone = gradient(posterior, q)[1]
    assert "must be" in alone.message
    assert {gradient(posterior, q, 3)[1] for _ in range(30)} == {alone}


def test_a_long_run_has_the_same_draws_on_any_threads_and_leaves_none_behind():
    code = """
    functions {
      real part(array[] int y, int first, int last, vector x, real b) {
        return bernoulli_logit_lpmf(y | b * x[first:last]);
      }
    }
    data { int N; vector[N] x; array[N] int y; }
    parameters { real b; }
    model { target += reduce_sum(part, y, 1, x, b); }
    """
    random = np.random.default_rng(1)
    x = random.normal(size=200_000)
    posterior = instan.Model(code=code).bind({"x": x, "y": random.binomial(1, special.expit(x))})
    options = {"chains": 1, "seed": 1, "iter_warmup": 30, "iter_sampling": 30}
    one, three = (posterior.sample(threads_per_chain=n, **options) for n in (1, 3))
    np.testing.assert_array_equal(one["b"], three["b"])
    assert one["b"].mean() == pytest.approx(1, abs=0.03)
    assert gradient(posterior, np.ones(1), 1)[2] == 1
    for thread in threading.enumerate():
        if thread.name == "instan-piece":
            thread.join(30)
            assert not thread.is_alive()


def rationed(posterior, fuel, helpers):
    """The log density, the fuel that is left, and how many helpers were called on."""
    workspace, entry = Workspace(), posterior.bound.gradient
    crew, workspace.fuel = Crew(workspace, helpers), fuel
    workspace.reset = lambda: None  # which would fill it up
    value = entry.code(workspace, entry.env, np.zeros(24)[:-1], np.zeros(24)[:-1])
    return value, workspace.fuel, len(crew.workspaces)


def test_a_ration_of_passes_does_not_keep_counted_loops_from_threads(small_pieces):
    posterior = instan.Model(code=f"{HEAD} model {{ {BODIES['rows']} }}").bind(rows(1000))
    assert rationed(posterior, 500, 1) == (pytest.approx(1000 * np.log(0.5)), 500, 1)


def test_a_ration_runs_out_whatever_the_threads(small_pieces):
    posterior = instan.Model(code=f"{HEAD} model {{ {BODIES['search']} }}").bind(rows(1000))
    np.testing.assert_equal(rationed(posterior, 500, 3)[:2], (np.nan, -1))

"""The pointwise log likelihood and the log prior that the compiler derives, against SciPy."""

import numpy as np
import pytest
from scipy import special, stats
from support.fits import program, scattered
from support.shared import every_case

from instan import CheckError
from instan.checks import WAIC, observations
from instan.runs.influence import log_priors

pytestmark = pytest.mark.filterwarnings("ignore::instan.InstanWarning")

rng = np.random.default_rng(1)
N = 21
x, y, k = rng.normal(size=N), rng.uniform(0.1, 2, N), rng.poisson(1.2, N)
g, Y = rng.integers(1, 4, N), rng.normal(size=(N, 2))
DATA = {"N": N, "x": x, "y": y, "k": k, "g": g, "Y": Y, "X": Y}
FUNCTIONS = """functions {
  real mine_lpdf(real v, real c, real w) { return normal_lupdf(v | c, w); }
  real all_lpdf(vector v, real c) { return normal_lpdf(v | c, 1); }
  void add_lp(real v, real c, real w) { v ~ normal(c, w); }
  vector twice(vector v) { return 2 * v; }
} """


def draws_of(model, after=""):
    data = "int N; vector[N] x, y; array[N] int k, g; array[N] vector[2] Y; matrix[N, 2] X;"
    parameters = "real m; real<lower=0> s; real<lower=0, upper=1> p; vector[3] a;"
    return scattered(program(data, parameters, model, FUNCTIONS, after), DATA)


normal, poisson = stats.norm.logpdf, stats.poisson.logpmf


def mixture(m, s, p, a):
    return np.logaddexp(np.log(p) + normal(y, m, s), np.log1p(-p) + normal(y, 0, 1))


def hurdle(m, s, p, a):
    return np.where(k == 0, np.log(p), np.log1p(-p) + poisson(k, s) - np.log1p(-np.exp(-s)))


CASES = {
    "y ~ normal(m + x, s); a ~ normal(m, s);": lambda m, s, p, a: normal(y, m + x, s),
    "for (n in 1:N) y[n] ~ normal(a[g[n]], s);": lambda m, s, p, a: normal(y, a[g - 1], s),
    "for (v in y) target += normal_lupdf(v | m, s);": lambda m, s, p, a: normal(y, m, s),
    "vector[N] z = y; z ~ normal(m, x^2);": lambda m, s, p, a: normal(y, m, x**2),
    "twice(y) ~ normal(m, s);": lambda m, s, p, a: normal(2 * y, m, s),
    "y - m - p * x ~ normal(0, s);": lambda m, s, p, a: normal(y, m + p * x, s),
    "y ~ normal(m + x, s) T[0, ];":
        lambda m, s, p, a: normal(y, m + x, s) - stats.norm.logsf(0, m + x, s),
    "k ~ poisson(s) T[0, 9];": lambda m, s, p, a: poisson(k, s) - stats.poisson.logcdf(9, s),
    "k ~ poisson_log_glm(X, m, a[1:2]);": lambda m, s, p, a: poisson(k, np.exp(m + Y @ a[:2])),
    "Y ~ multi_normal(a[1:2], s^2 * identity_matrix(2));":
        lambda m, s, p, a: normal(Y, a[:2], s).sum(1),
    "target += normal_lpdf(m | 0, 1) + normal_lpdf(y | m, s) + 3;":
        lambda m, s, p, a: normal(y, m, s),
    "for (n in 1:N) y[n] ~ mine(m, s);": lambda m, s, p, a: normal(y, m, s),
    "add_lp(m, 0, 1); for (n in 1:N) add_lp(y[n], m, s);": lambda m, s, p, a: normal(y, m, s),
    "for (n in 1:N) { y[n] ~ normal(m, s); x[n] ~ normal(0, s); }":
        lambda m, s, p, a: np.ravel([normal(y, m, s), normal(x, 0, s)], "F"),
    "for (n in 1:N) if (k[n] > 0) y[n] ~ normal(m, s);": lambda m, s, p, a: normal(y, m, s)[k > 0],
    "for (n in 1:N) if (k[n]) y[n] ~ normal(m, s); else target += normal_lccdf(y[n] | m, s);":
        lambda m, s, p, a: np.where(k, normal(y, m, s), stats.norm.logsf(y, m, s)),
    "for (n in 1:N) target += log_mix(p, normal_lpdf(y[n] | m, s), std_normal_lpdf(y[n]));":
        mixture,
    """vector[N] each; for (n in 1:N)
    each[n] = log_mix(p, normal_lpdf(y[n] | m, s), std_normal_lpdf(y[n])); target += each;""":
        mixture,
    """for (n in 1:N) { if (k[n] == 0) { 1 ~ bernoulli(p); continue; }
    0 ~ bernoulli(p); k[n] ~ poisson(s) T[1, ]; }""": hurdle,
    "for (n in 1:N) { y[n] ~ normal(m, s); target += -normal_lccdf(0 | m, s); }":
        lambda m, s, p, a: normal(y, m, s) - stats.norm.logsf(0, m, s),
    "for (n in 1:N) target += k[n] * log(s) - s - lgamma(k[n] + 1);":
        lambda m, s, p, a: k * np.log(s) - s - special.gammaln(k + 1),
    "for (n in 1:N) { y[n] ~ normal(0, s); target += log(2); }":
        lambda m, s, p, a: stats.halfnorm.logpdf(y, 0, s),
    "for (n in 1:N) { for (j in 1:2) target += log(2) / 2; add_lp(y[n], 0, s); }":
        lambda m, s, p, a: stats.halfnorm.logpdf(y, 0, s),
    "for (v in y) { log(v) ~ normal(m, s); target += -log(v); }":
        lambda m, s, p, a: stats.lognorm.logpdf(y, s, 0, np.exp(m)),
    "for (n in 1:N) { target += k[n] * log(s) - s; target += -lgamma(k[n] + 1); }":
        lambda m, s, p, a: poisson(k, s),
    """for (n in 1:N) { if (k[n] == 0) target += log(0.3);
    else { 0 ~ bernoulli(0.3); k[n] ~ poisson(s) T[1, ]; } }""":
        lambda m, s, p, a: hurdle(m, s, 0.3, a),
    "for (n in 1:N) { k[n] ~ poisson_log(m); target += x[n]; }":
        lambda m, s, p, a: poisson(k, np.exp(m)) + x,
    "s ~ normal(0, 1); target += -normal_lccdf(0 | 0, 1); y ~ normal(m, s);":
        lambda m, s, p, a: normal(y, m, s),
    "3 ~ binomial(10, p);": lambda m, s, p, a: [stats.binom.logpmf(3, 10, p)],
}  # fmt: skip


@pytest.mark.parametrize("model", CASES)
def test_each_observation_gets_its_whole_density(model):
    draws = draws_of(model)
    expected = [CASES[model](*values) for values in zip(*(draws[v] for v in "mspa"), strict=True)]
    np.testing.assert_allclose(draws.log_lik(), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("y ~ all(m);", "adds up many observations"),
        ("real t = 0; for (n in 1:N) t += normal_lpdf(y[n] | m, s); target += t;", "adds up many"),
        ("(y - m) / s ~ std_normal();", "mixes data with parameters"),
        ("target += -dot_self(y - m);", "not the density of an observation"),
        ("y ~ normal(m, s); target += -N * normal_lccdf(0 | m, s);", "not the density of an"),
        ("for (n in 1:N) { y[n] ~ normal(m, 1); target += -log(s); }", "or to a prior"),
        ("y ~ normal(0, s); target += N * log(2);", "not part of one observation"),
        ("real c = size(y) * log(2); y ~ normal(0, s); target += c;", "not part of one"),
        ("y ~ normal(0, s); for (n in 1:N) target += log(2);", "not part of one"),
        ("log(y) ~ normal(m, s); target += -log(y);", "not part of one"),
        ("for (n in 1:N) { Y[n] ~ normal(0, s); target += log(4); }", "not part of one"),
        ("for (j in 1:3) { a[j] ~ normal(0, 1); target += 1; y[j] ~ normal(a[j], 1); }", "not par"),
        ("y ~ normal(m, s); y ~ normal(0, s);", r"y\[1\] has a term here and one on line"),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(model, words):
    with pytest.raises(CheckError, match=rf"Line 7: .*{words}.*log_lik"):
        draws_of(model).log_lik()


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("a[g] ~ normal(m, s);", "No term of the model"),
        ("for (n in 1:N) if (x[n] < m) y[n] ~ normal(m, s);", "changes with the parameters"),
    ],
)
def test_terms_that_are_not_observations_are_refused(model, words):
    with pytest.raises(CheckError, match=words):
        draws_of(model).log_lik()


def test_a_variate_can_be_picked_from_beside_others_and_an_unclear_line():
    draws = draws_of("x ~ normal(0, s); y ~ normal(m, s); X[:, 1] + m ~ std_normal();")
    with pytest.raises(CheckError, match='pass of="x"'):
        draws.log_lik()
    np.testing.assert_allclose(
        draws.log_lik("y"), normal(y, draws["m"][:, None], draws["s"][:, None])
    )
    with pytest.raises(CheckError, match="no variate z. Its variates are x, y"):
        draws.log_lik("z")


def test_a_variate_keeps_the_passes_that_do_not_name_it():
    draws = draws_of("for (n in 1:N) if (k[n]) y[n] ~ normal(0, 1 + s); else target += log(0.3);")
    expected = np.where(k, normal(y, 0, 1 + draws["s"][:, None]), np.log(0.3))
    np.testing.assert_allclose(draws.log_lik("y"), expected)


def test_a_constant_that_may_be_anybodys_is_named_and_one_astray_spares_the_replicates():
    notes = WAIC(draws_of("y ~ normal(0, s); target += 21 * log(2);")).notes
    assert "Line 7 reads no observation, and is taken as part of the prior." in notes
    draws = draws_of("log(y) ~ normal(m, s); target += -log(y);")
    assert draws.replicates()["log(y)"].shape == (5, N)


def test_a_programs_own_log_lik_wins():
    draws = draws_of("y ~ normal(m, s);", "generated quantities { vector[3] log_lik = -a^2; }")
    np.testing.assert_allclose(draws.log_lik(), -(draws["a"] ** 2))
    assert draws.log_lik("y").shape == (5, N)


@pytest.mark.parametrize("model", list(CASES)[:2])
def test_small_windows_give_the_same_scores(model, monkeypatch):
    draws = draws_of(model)
    whole = WAIC(draws, pointwise=True)
    monkeypatch.setattr(observations, "WINDOW_CELLS", 20)
    monkeypatch.setattr(observations, "BLOCK_CELLS", 15)
    np.testing.assert_allclose(WAIC(draws, pointwise=True)["WAIC"], whole["WAIC"])
    assert whole["observation"][N - 1] == f"y[{N}]"


def test_the_log_prior_holds_only_top_level_priors_with_their_constants():
    draws = draws_of(
        "add_lp(m, 1, 2); s ~ normal(1, 3) T[0, ]; a ~ normal(m, s); y ~ normal(m, s);"
    )
    expected = normal(draws["m"], 1, 2) + normal(draws["s"], 1, 3) - stats.norm.logsf(0, 1, 3)
    np.testing.assert_allclose(draws.log_prior(), expected)


def test_non_centred_effects_are_no_top_level_prior():
    draws = draws_of("a ~ normal(0, 1); s ~ exponential(1); y ~ normal(s * a[g], 1);")
    np.testing.assert_allclose(draws.log_prior(), -draws["s"])


@every_case(but=["hmm"])
def test_the_parts_add_up_to_the_density(case):
    draws = scattered(case.code, case.data, scale=0.1)
    points = draws.points[0]
    top, rest, jacobian = log_priors(draws.posterior, points)
    total = np.array([draws.posterior.log_density_gradient(q)[0] for q in points])
    constant = total - top.sum(axis=1) - rest - jacobian - draws.log_lik().sum(axis=1)
    assert np.ptp(constant) < 1e-11 * np.abs(total).max()


@pytest.mark.parametrize(
    ("bound", "model", "refused"),
    [
        ("lower=U", "y ~ normal(m, s); c ~ normal(m, s);", True),
        ("upper=0", "y ~ normal(m, s); for (j in 1:3) c[j] ~ normal(m, s);", True),
        ("lower=0", "y ~ lognormal(m, s); c ~ lognormal(m, s);", False),
        ("upper=U", "y ~ normal(c[g], s); c ~ normal(m, s);", False),
    ],
)
def test_imputed_censored_values_are_not_taken_for_a_prior(bound, model, refused):
    data = "int N; vector[N] y; array[N] int g; real U;"
    parameters = f"real m; real<lower=0> s; vector<{bound}>[3] c;"
    draws = scattered(program(data, parameters, model), DATA | {"U": 2})
    if refused:
        with pytest.raises(CheckError, match=r"Line \d+: .*censored"):
            draws.log_lik()
    else:
        assert draws.log_lik().shape == (5, N)


def either(censored):
    return f"for (n in 1:N) if (k[n]) target += {censored}; else y[n] ~ normal(m, s);"


def truncated(m, s):
    return normal(y, m, s) - stats.norm.logcdf(x, m, s)


def above(m, s):
    return np.where(k, stats.norm.logsf(x, m, s), normal(y, m, s))


def between(m, s):
    mass = stats.norm.cdf(y + x**2, m, s) - stats.norm.cdf(y, m, s)
    return np.where(k, np.log(mass), normal(y, m, s))


BOUND = "normal_lcdf(x[n] | m, s)"
WITH_BOUNDS = {
    either("log_diff_exp(normal_lcdf(y[n] + x[n]^2 | m, s), normal_lcdf(y[n] | m, s))"): between,
    either("normal_lccdf(x[n] | m, s)"): above,
    """for (n in 1:N) { if (k[n]) { target += normal_lccdf(x[n] | m, s); continue; }
    y[n] ~ normal(m, s); }""": above,
    f"for (n in 1:N) {{ y[n] ~ normal(m, s); target += -{BOUND}; }}": truncated,
    f"for (n in 1:N) {{ y[n] ~ normal(m, s); target += -1 * {BOUND}; }}": truncated,
    f"for (n in 1:N) {{ y[n] ~ normal(m, s); target += log(1 / exp({BOUND})); }}": truncated,
    f"for (n in 1:N) target += -{BOUND} + normal_lpdf(y[n] | m, s);": truncated,
}


@pytest.mark.parametrize("model", WITH_BOUNDS)
def test_a_cdf_at_a_bound_belongs_to_the_outcome(model):
    draws = draws_of(model + " g ~ poisson(p);")
    wanted = WITH_BOUNDS[model](draws["m"][:, None], draws["s"][:, None])
    np.testing.assert_allclose(observations.observations(draws, "y").matrix(), wanted, 1e-6)
    assert observations.observations(draws, "g").count == N


@pytest.mark.parametrize("mass", ["N * normal_lccdf(0 | m, s)", "normal_lcdf(x | m, s)"])
def test_naming_a_variate_does_not_drop_its_truncation(mass):
    draws = draws_of(f"y ~ normal(m, s); target += -{mass}; g ~ poisson(p);")
    with pytest.raises(CheckError, match="cdf"):
        observations.observations(draws, "y")
    assert observations.observations(draws, "g").count == N

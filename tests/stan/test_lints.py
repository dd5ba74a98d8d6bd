import pytest

from instan.compiler.stan import check

FRAME = """data {{ int N; vector[N] y; }}
parameters {{ real m; real<lower=0> s; {} }}
model {{ y ~ normal(m, s); {} }}"""


def warnings(parameters, model):
    return check(FRAME.format(parameters, model)).diagnostics


@pytest.mark.parametrize(
    "parameters, model, code, words",
    [
        ("real<upper=0> t;", "m ~ normal(0, t);", "argument-range", "`<lower=0>`"),
        ("real t;", "t ~ gamma(2, 1); m ~ normal(0, t);", "support", "`<lower=0>`"),
        ("vector[2] p;", "1 ~ bernoulli(p[1]);", "argument-range", "`<lower=0, upper=1>`"),
        ("real d;", "d ~ uniform(40, 45);", "support", "`<lower=40, upper=45>`"),
        ("real<lower=0> d;", "target += uniform_lpdf(d | -1, N);", "support", "lower=0, upper=N"),
        ("real d;", "d ~ normal(0, 1) T[2, ];", "support", "`<lower=2>`"),
        ("ordered[2] d;", "d ~ exponential(1);", "support", "positive_ordered"),
        ("vector[N] p;", "p ~ dirichlet(y);", "support", "simplex"),
        ("real<lower=1, upper=-1> d;", "d ~ normal(0, 1);", "bounds", "No value"),
        ("", "m ~ normal(1, 0);", "argument-range", "positive"),
        ("real idle;", "", "unused-parameter", "improper"),
        ("", "real share = 3 / 4; target += share;", "integer-division", "is 0"),
        ("", "target += -7 / 2;", "integer-division", "is -3"),
        ("", "target += (N / 2 + 1) * s;", "integer-division", "N / 2.0"),
        ("", "log(s) ~ normal(0, 1);", "jacobian", "Jacobian"),
        ("", "m / s ~ normal(0, 1);", "jacobian", "Jacobian"),
        ("", "real z; for (i in 1:N) z += y[i];", "unset", "NaN"),
        ("", "vector[N] z; for (i in 2:N) z[i] = z[i - 1];", "unset", "NaN"),
        ("", "int z; target += z;", "unset", "smallest int"),
        ("", "for (i in 1:N) m ~ normal(0, 1);", "repeated-density", "out of the loop"),
        ("", "for (i in 1:N) y ~ normal(m * i, s);", "repeated-density", "all of `y` again"),
        ("", "for (i in 1:N) y[i] ~ normal(exp(m + y), s);", "repeated-density", "Write `y[i]`"),
        ("", "real z; for (i in 1:N) z = m * y[i]; target += z;", "overwritten", "last value"),
        ("", "real p = inv_logit(m); 1 ~ bernoulli_logit(p);", "double-link", "`bernoulli`"),
        ("", "N ~ neg_binomial_2_log(exp(m), exp(s));", "double-link", "Drop the `exp`"),
        ("", "for (i in 0:N) target += y[i];", "index-range", "from 1"),
        ("", "target += y[-1];", "index-range", "size(x)"),
        ("vector[2] b;", "target += b[3];", "index-range", "size 2"),
        ("", "if (0 < m < 1) target += 1;", "chained-comparison", "0 < m && m < 1"),
        ("", "if (m > 0); { target += 1; }", "empty-body", "Remove"),
    ],
)
def test_what_cannot_be_meant(parameters, model, code, words):
    (warning,) = warnings(parameters, model)
    assert (warning.code, warning.sure) == (code, True)
    assert words in f"{warning.message} {warning.fix}"


@pytest.mark.parametrize(
    "model, fix",
    [
        ("1 ~ bernoulli(m + s * y);", "inv_logit"),
        ("vector[N] p; for (i in 1:N) p[i] = m * y[i] / 2; 1 ~ binomial(3, p);", "inv_logit"),
        ("real rate = 2 - m; target += poisson_lpmf(N | rate);", "exp"),
        ("1 ~ bernoulli(inv_logit(m + s * y));", None),
        ("vector[N] p = m * y; p = inv_logit(p); 1 ~ bernoulli(p);", None),
        ("N ~ poisson(s * N + m * m);", None),
        ("N ~ poisson_log(m + s);", None),
    ],
)
def test_a_linear_model_without_its_link(model, fix):
    found = [(each.code, each.sure, f"`{fix}( )`" in each.fix) for each in warnings("", model)]
    assert found == [("link", False, True)] * bool(fix)


@pytest.mark.parametrize(
    "parameters, model, code",
    [
        ("", "target += y[N / 2];", "integer-division"),
        ("", "real v = s ^ 2; v ~ gamma(2, 1);", "jacobian"),
        ("", "y ~ normal(0, 1);", "stated-twice"),
        ("real<lower=0, upper=1> p;", "", "unused-parameter"),
    ],
)
def test_what_is_often_harmless(parameters, model, code):
    assert [(w.code, w.sure) for w in warnings(parameters, model)] == [(code, False)]


@pytest.mark.parametrize(
    "parameters, model",
    [
        ("", "s ~ normal(0, 1); target += 3 / 4.0 + 4 / 2 + N %/% 2;"),
        ("real<lower=m, upper=m + s> d;", "d ~ uniform(m, m + s);"),
        ("simplex[2] p;", "1 ~ bernoulli(p[1]);"),
        ("", "log(s) ~ normal(0, 1); target += -log(s);"),
        ("", "log(y) ~ normal(m, s); 2 * m - s / N ~ normal(0, 1);"),
        ("", "real d = y[1]; log(d) ~ normal(m, s);"),
        ("", "real z; for (i in 1:N) { if (i > 1) target += z; z = y[i]; }"),
        ("", "vector[N] z; for (i in 1:rows(z)) z[i] = sum(z[1:(i - 1)]);"),
        ("", "vector[N] z; for (i in 1:N) { for (j in 1:(i - 1)) target += z[j]; z[i] = 1; }"),
        ("", "array[0] real none; target += sum(none);"),
        ("", "for (i in 1:N) { real c = y[i]; m ~ normal(c, 1); 1 ~ bernoulli(inv_logit(m)); }"),
        ("", "for (i in 0:N) if (i > 0) target += y[i];"),
        ("", "if ((m < 0) < (s < 1)) target += 1;"),
    ],
)
def test_sound_programs_pass_in_silence(parameters, model):
    assert warnings(parameters, model) == []


def test_idle_variables():
    program = check("data { real idle; } generated quantities { real empty; }")
    assert [(d.code, d.sure) for d in program.diagnostics] == [
        ("unused-data", False),
        ("unset", True),
    ]


def test_a_program_for_generated_quantities_needs_no_density():
    code = "parameters { real m; } generated quantities { real y = normal_rng(m, 1); }"
    assert [w.sure for w in check(code).diagnostics] == [False]
    code = code.replace("} gen", "} model { target += 0; } gen")
    assert [w.sure for w in check(code).diagnostics] == [True]

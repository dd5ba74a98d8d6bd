"""Each feature's program has the density that the formula means, and Stan accepts it."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from support.formulas import agrees, values_at

from instan import InstanWarning
from instan.rethinking import FormulaModel

random = np.random.default_rng(1)
N = 12
x, y, z = random.normal(size=(3, N))
g, h = np.arange(N) % 3 + 1, np.arange(N) % 2 + 1
k, bit = random.poisson(2, N), np.arange(N) % 4 // 3
X, u = random.normal(size=(N, 3)), random.normal(size=3)
D = abs(np.subtract.outer(u, u))
holed = np.where(bit, np.nan, abs(x))
DATA = {"x": x, "y": y, "z": z, "g": g, "h": h, "k": k, "bit": bit, "X": X, "u": u, "D": D}
DATA |= {"holed": holed, "N": N, "J": 3, "Y": np.c_[y, z], "unused": ["text", None]}


def normal(value, mean=0.0, sd=1.0):
    return stats.norm.logpdf(value, mean, sd).sum()


def mvn(value, mean, covariance):
    return np.sum(stats.multivariate_normal.logpdf(value - mean, cov=covariance))


def scaled(v, eta=2):
    """The covariance from Rho and s, and their LKJ and exponential priors."""
    return v.Rho * np.outer(v.s, v.s), (eta - 1) * np.linalg.slogdet(v.Rho)[1] - v.s.sum()


def filled(v):
    merged = holed.copy()
    merged[bit == 1] = v.holed_impute
    return merged


PRIORS = "Rho ~ lkj_corr(2), s ~ dexp(1)"
CASES = {
    "any order": (
        "b ~ dnorm(0, 2), m <- p * x, y ~ dnorm(m, s), s ~ dexp(1), p <- a + b * z, a ~ dnorm()",
        lambda v: normal(y, (v.a + v.b * z) * x, v.s) + normal([v.a, v.b / 2]) - v.s,
    ),
    "operators": (
        "y ~ dnorm(a * (k / 2 + g / h + 1 / 2 - -x^2 + 2^-a + x %% 1 + k %/% 2)"
        " - (z - a) / (3 * pi) + (x > 0 & !bit) + ifelse(bit, max(x, a), log(k + 1, 2)), 1),"
        " a ~ dnorm(0, 1)",
        lambda v: (
            normal(
                y,
                v.a * (k / 2 + g / h + 0.5 + x**2 + 2**-v.a + x % 1 + k // 2)
                - (z - v.a) / (3 * np.pi)
                + ((x > 0) & (bit == 0))
                + np.where(bit, np.maximum(x, v.a), np.log2(k + 1)),
            )
            + normal(v.a)
        ),
    ),
    "integer division": (
        "k ~ dpois(exp(a[g] * g / h + k / 3)), a[g] ~ dnorm(1 / J, h[2] / 3), b[h] ~ dnorm(0, 1)",
        lambda v: (
            stats.poisson.logpmf(k, np.exp(v.a[g - 1] * g / h + k / 3)).sum()
            + normal(v.a, 1 / 3, 2 / 3)
            + normal(v.b)
        ),
    ),
    "links": (
        "y ~ dnorm(p + q + r + t, s), logit(p) <- a * x, cloglog(q) <- a, log(s) <- a + z / 9,"
        " exp(r) <- 2 + a^2, logodds(t[i]) <- a * z[i], a ~ dnorm(0, 1)",
        lambda v: (
            normal(v.a)
            + normal(
                y,
                expit(v.a * x) - np.expm1(-np.exp(v.a)) + np.log(2 + v.a**2) + expit(v.a * z),
                np.exp(v.a + z / 9),
            )
        ),
    ),
    "fused links": (
        "bit ~ dbinom(1, p), g ~ dbinom(g + k, p), k ~ dpois(l), logit(p) <- a * x,"
        " log(l) <- a + p, a ~ dnorm(0, 1)",
        lambda v: (
            normal(v.a)
            + stats.binom.logpmf([bit, g], [np.ones(N), g + k], expit(v.a * x)).sum()
            + stats.poisson.logpmf(k, np.exp(v.a + expit(v.a * x))).sum()
        ),
    ),
    "two indices": (
        "y ~ dnorm(a[g, h] + b[g] + c[h], 1), a[g, h] ~ dnorm(b[g], 2), c(b, d)[g] ~ dnorm(u, 1),"
        " c ~ dnorm(0, 1)",
        lambda v: (
            normal(y, v.a[g - 1, h - 1] + v.b[g - 1] + v.c[h - 1])
            + normal(v.a, v.b[:, None], 2)
            + normal([v.b - u, v.d - u])
            + normal(v.c)
        ),
    ),
    "group level": (
        "y ~ dnorm(a[g], 1), a[g] <- m[g] + e[g], m <- b * u, e[J] ~ dnorm(0, 1), b ~ dnorm(0, 1)",
        lambda v: normal(y, (v.b * u + v.e)[g - 1]) + normal(v.e) + normal(v.b),
    ),
    "listed arguments": (
        "w ~ dnorm(c(1, 2), 3), y ~ dnorm(w[h], 1)",
        lambda v: normal(v.w, [1, 2], 3) + normal(y, v.w[h - 1]),
    ),
    "bars": (
        "y ~ dnorm((a|g) + x, 1), a|g ~ dnorm(0, 1)",
        lambda v: normal(y, v.a[g - 1] + x) + normal(v.a),
    ),
    "elements": (
        "y ~ dnorm(w[1] + w[2] * x + t[2], t[1]), w[1] ~ dnorm(1, 2), w[2] ~ dexp(3),"
        " vector[2]: t[[1]] ~ dnorm(0, 1), vector[2]: t[[2]] ~ dnorm(0, 4)",
        lambda v: (
            normal(y, v.w[0] + v.w[1] * x + v.t[1], v.t[0])
            + normal(v.w[0], 1, 2)
            - 3 * v.w[1]
            + normal(v.t, 0, [1, 4])
        ),
    ),
    "products": (
        "y ~ dnorm(X %*% w + sum(X[i,] * w * u) + m + X[i,] %*% u, 1), w ~ dnorm(0, 1),"
        " vector[N]: m <<- X * w * (t(u) * w) / x",
        lambda v: (
            normal(y, X @ v.w + X @ (v.w * u) + X @ v.w * (u @ v.w) / x + X @ u) + normal(v.w)
        ),
    ),
    "summaries": (
        "y ~ dnorm(m - mean(m) + mean(a[g] + x) + a[1] * standardize(z), 1), m <- a[g] * x,"
        " a[g] ~ dnorm(mean(y), 2 * sd(y))",
        lambda v: (
            normal(v.a, y.mean(), 2 * y.std(ddof=1))
            + normal(
                y,
                (m := v.a[g - 1] * x)
                - m.mean()
                + (v.a[g - 1] + x).mean()
                + v.a[0] * stats.zscore(z, ddof=1),
            )
        ),
    ),
    "ranges": (
        "y ~ dnorm(sum(d[1:g]) + sum(d[h:3]), 1), d <<- append_row(0, e),"
        " simplex[2]: e ~ dirichlet(c(2, 3))",
        lambda v: normal(y, np.cumsum([0, *v.e])[g - 1] + 1) + stats.beta.logpdf(v.e[0], 2, 3),
    ),
    "latent rows": (
        "y ~ dnorm(true, 0.5), true ~ dnorm(a * w[i], 1), real[N]: w ~ dnorm(x, 1), a ~ dnorm()",
        lambda v: normal(y, v.true_, 0.5) + normal(v.true_, v.a * v.w) + normal([*v.w - x, v.a]),
    ),
    "varying pairs": (
        f"y ~ dnorm(a[g] + b[g] * x, 1), c(a, b)[g] ~ multi_normal(c(p, p * u), Rho, s), {PRIORS},"
        " p ~ dnorm(0, 1)",
        lambda v: (
            normal(y, v.a[g - 1] + v.b[g - 1] * x)
            + mvn(np.c_[v.a, v.b], np.c_[[v.p] * 3, v.p * u], scaled(v)[0])
            + scaled(v)[1]
            + normal(v.p)
        ),
    ),
    "varying vectors": (
        f"y ~ dnorm(a[g, h], 1), vector[2]: a[g] ~ dmvnorm2(m, s, Rho), m ~ dnorm(), {PRIORS}",
        lambda v: (
            normal(y, v.a[g - 1, h - 1]) + mvn(v.a, v.m, scaled(v)[0]) + scaled(v)[1] + normal(v.m)
        ),
    ),
    "zero means": (
        f"c(a, b)[g] ~ dmvnormNC(s, Rho), {PRIORS}",
        lambda v: mvn(np.c_[v.a, v.b], 0, scaled(v)[0]) + scaled(v)[1],
    ),
    "non-centred": (
        "y ~ dnorm(a[g, h], 1), transpars> matrix[g, 2]: a <- compose_noncentered(s, L, Z),"
        " matrix[2, g]: Z ~ normal(0, 1), vector[2]: s ~ dexp(1),"
        " cholesky_factor_corr[2]: L ~ lkj_corr_cholesky(2), gq> Rho <<- Chol_to_Corr(L)",
        lambda v: (
            normal(y, (np.diag(v.s) @ v.L @ v.Z).T[g - 1, h - 1]) + normal(v.Z) + scaled(v)[1]
        ),
    ),
    "joint outcomes": (
        "c(y, z) ~ multi_normal(c(m, 0), Rho, s), Y ~ dmvnorm(c(0, m), Rho), m <- a * x,"
        f" a ~ dnorm(0, 1), {PRIORS}",
        lambda v: (
            mvn(np.c_[y, z], np.c_[v.a * x, 0 * x], scaled(v)[0])
            + mvn(np.c_[y, z], np.c_[0 * x, v.a * x], v.Rho)
            + scaled(v)[1]
            + normal(v.a)
        ),
    ),
    "kernels": (
        "u ~ multi_normal(a, K), matrix[J, J]: K <- cov_GPL1(D, e, r, 0.1), a ~ dnorm(0, 1),"
        " b[g] ~ GPL2(D, e, r, 0.2), w ~ dmvnorm(0, cov_Pagel(K, l)), c(e, r) ~ dexp(1),"
        " l ~ dunif(0, 1)",
        lambda v: (
            mvn(u, v.a, K := v.e * np.exp(-v.r * D) + 0.1 * np.eye(3))
            + mvn(v.b, 0, v.e * np.exp(-v.r * D**2) + 0.2 * np.eye(3))
            + mvn(v.w, 0, np.where(np.eye(3), K, v.l * K))
            + normal(v.a)
            - v.e
            - v.r
        ),
    ),
    "covariance prior": (
        "Y ~ dmvnorm(0, S), S ~ dinvwishart(4, diag_matrix(c(1, 2)))",
        lambda v: mvn(np.c_[y, z], 0, v.S) + stats.invwishart.logpdf(v.S, 4, np.diag([1, 2])),
    ),
    "ordered": (
        "g ~ dordlogit(a * x, cuts), h ~ dordlogit(0, cut), c(a, cuts, cut) ~ dnorm(0, 1)",
        lambda v: (
            np.log(
                expit(np.r_[v.cuts, np.inf][g - 1] - v.a * x)
                - expit(np.r_[-np.inf, v.cuts][g - 1] - v.a * x)
            ).sum()
            + np.log(expit(v.cut * (3 - 2 * h))).sum()
            + normal([v.a, *v.cuts, *v.cut])
        ),
    ),
    "categories": (
        "g ~ dcategorical(p), p <- softmax(0, a, a * x), h ~ categorical(q), q ~ ddirichlet(2),"
        " a ~ dnorm(0, 1)",
        lambda v: (
            np.log(softmax([0 * x, v.a + 0 * x, v.a * x], 0)[g - 1, range(N)]).sum()
            + np.log(v.q[h - 1]).sum()
            + np.log(v.q).sum()
            + normal(v.a)
        ),
    ),
    "conditions": (
        "k | bit == 0 ~ dpois(l),"
        " k | bit == 1 & x > -9 ~ custom(poisson_lpmf(!Y | 2) * a - !Y * a),"
        " l | h == 1 <- exp(a), l | h == 2 <- exp(a * x), a ~ custom(-a^2)",
        lambda v: (
            np.where(
                bit,
                (stats.poisson.logpmf(k, 2) - k) * v.a,
                stats.poisson.logpmf(k, np.exp(v.a * np.where(h == 1, 1, x))),
            ).sum()
            - v.a**2
        ),
    ),
    "mixtures": (
        "y ~ mixture(p, dnorm(a, 1), dcauchy(x, s)), z ~ mixture(w, dnorm(a), dnorm(), dlogis()),"
        " c(a, p, s) ~ dnorm(0, 1), w ~ dirichlet(1)",
        lambda v: (
            np.log(v.p * stats.norm.pdf(y, v.a) + (1 - v.p) * stats.cauchy.pdf(y, x, v.s)).sum()
            + np.log(v.w @ [stats.norm.pdf(z, v.a), stats.norm.pdf(z), stats.logistic.pdf(z)]).sum()
            + normal([v.a, v.p, v.s])
        ),
    ),
    "truncation": (
        "y ~ dnorm(a, s) & T[-4, 5], a ~ dnorm(0, 1) & T[, 2], s ~ half_normal(a, 1)",
        lambda v: (
            stats.truncnorm.logpdf(y, (-4 - v.a) / v.s, (5 - v.a) / v.s, v.a, v.s).sum()
            + stats.truncnorm.logpdf(v.s, -v.a, np.inf, v.a)
            + normal(v.a)
        ),
    ),
    "blocks": (
        "y ~ dnorm(m, s), save> m <- e * w, e <- a + x, transdata> w <- z - mean(z),"
        " transpars> s <<- exp(a) + 2.0, gq> real[1]: t <<- s^2, gq> vector[N]: r <- y - m + e,"
        " a ~ dnorm(0, 1)",
        lambda v: (
            normal(y - v.m, 0, v.t**0.5)
            + normal(v.a)
            + abs(v.r - y + (v.a + x) * (z - z.mean() - 1)).sum()
            + abs(v.s - np.exp(v.a) - 2)
        ),
    ),
    "imputation": (
        "y ~ dnorm(a * holed, 1), holed ~ dlnorm(a + z, 1), a ~ dnorm(0, 1)",
        lambda v: (
            normal(y, v.a * filled(v))
            + stats.lognorm.logpdf(filled(v), 1, scale=np.exp(v.a + z)).sum()
            + normal(v.a)
        ),
    ),
    "joint imputation": (
        f"c(holed, z) ~ multi_normal(0, Rho, s), {PRIORS}",
        lambda v: mvn(np.c_[filled(v), z], 0, scaled(v)[0]) + scaled(v)[1],
    ),
    "merging by hand": (
        "M ~ multi_normal(0, Rho, s), matrix[N, 2]: M <<- append_col(z, w),"
        f" vector[N]: w <- merge_missing(holed, holed_impute), {PRIORS}",
        lambda v: mvn(np.c_[z, filled(v)], 0, scaled(v)[0]) + scaled(v)[1],
    ),
    "bounds that vary": (
        "t ~ dpareto(J, 2), a ~ dunif(low, t), low <- t - 2, vector[J]: w ~ dunif(u, u + t)",
        lambda v: -6 * np.log(v.t) if v.t - 2 < v.a < v.t and all(v.w > u) else np.nan,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_feature(name):
    agrees(CASES[name][0], DATA, CASES[name][1])


def test_start_sizes_vectors_and_declares_flat_parameters():
    def density(v):
        return normal(y, v.b[0] * x + v.a) + normal(v.b)

    formula, start = "y ~ dnorm(b[1] * x + a, 1), b ~ dnorm(0, 1)", {"b": [0, 0, 0], "a": 1}
    assert agrees(formula, DATA, density, start=start).dimension == 4


def test_missing_zeros_and_ones_are_summed_over():
    def density(v):
        terms = [
            stats.poisson.logpmf(k, np.exp(v.a * b)) + np.log(v.p if b else 1 - v.p) for b in (0, 1)
        ]
        return np.where(bit, logsumexp(terms, 0), np.choose(h - 1, terms)).sum() + normal(v.a)

    formula = "k ~ dpois(l), log(l) <- a * b, b ~ dbern(p), p ~ dunif(0, 1), a ~ dnorm(0, 1)"
    agrees(formula, {"k": k, "b": np.where(bit, np.nan, h - 1)}, density, missing="sum")


def test_any_name_is_accepted():
    data = {"kcal.per.g": y, "per cent": x, "data": z, "i": g, "N": k, "x__": x, "kcal_per_g": z}
    formula = (
        "kcal.per.g ~ dnorm(b.x * `per cent` + lower[i] * data + N + x__ + kcal_per_g, σ),"
        " c(b.x, σ) ~ dexp(1), lower[i] ~ dnorm(0, 1)"
    )

    def density(v):
        mean = v.b_x * x + v.lower_[g - 1] * z + k + x + z
        return normal(y, mean, v.sigma) - v.b_x - v.sigma + normal(v.lower_)

    agrees(formula, data, density)


def test_without_its_likelihood_a_model_is_its_prior():
    formula = "y ~ dnorm(a * holed, s), holed ~ dnorm(a, 1), a ~ dnorm(0, 1), s ~ dnorm(0, 1)"

    def density(v):
        return normal([v.a, v.s, *v.holed_impute - v.a])

    assert values_at(agrees(formula, DATA, density, prior_only=True), np.full(5, -3.0)).s > 0


@pytest.mark.parametrize(
    ("formula", "options", "declaration"),
    [
        ("y ~ dnorm(0, s), s ~ dcauchy(0, 1)", {}, "real<lower=0> s;"),
        ("y ~ dnorm(0, t), t <- s[g], s[g] ~ dnorm(0, 1)", {}, "vector<lower=0>[N_g] s;"),
        ("y ~ dstudent(nu, 0, 1), nu ~ dnorm(5, 1)", {}, "real<lower=0> nu;"),
        ("bit ~ dbern(p), p ~ dexp(1)", {}, "real<lower=0, upper=1> p;"),
        ("y ~ dnorm(0, s), s ~ dunif(-1, 50)", {}, "real<lower=0, upper=50> s;"),
        ("y ~ dnorm(0, s), s ~ dnorm()", {"constraints": {"s": "lower=-1"}}, "real<lower=-1> s;"),
        ("y ~ dnorm(0, s), s ~ dnorm()", {"constraints": {"s": ""}}, "real s;"),
        ("s ~ dexp(1)", {"constraints": {"s": "upper=5"}}, "real<lower=0, upper=5> s;"),
        ("holed ~ dexp(r), r ~ dexp(1)", {}, "vector<lower=0>[N_holed_missing] holed_impute;"),
        ("g ~ dordlogit(0, c), c ~ dexp(1)", {}, "positive_ordered[2] c;"),
        ("w ~ dnorm(0, 1)", {"types": {"w": "ordered[4]"}}, "ordered[4] w;"),
        ("row_vector[g]: w ~ dbeta(2, 2)", {}, "row_vector<lower=0, upper=1>[N_g] w;"),
        ("k ~ dbinom(n, p), int[N]: n <- k + g, p ~ dbeta(1, 1)", {}, "int n = k[i] + g[i];"),
    ],
)
def test_declarations(formula, options, declaration):
    assert declaration in FormulaModel(formula, DATA, **options).code()


def test_a_gap_in_an_index_keeps_its_place():
    with pytest.warns(InstanWarning, match="`g` has no rows in group 2"):
        model = FormulaModel("y ~ dnorm(a[g], 1), a[g] ~ dnorm(0, 1)", {"y": [0, 5], "g": [1, 3]})
    assert model.bind().log_density_gradient([0, 0, 0])[1].tolist() == [0, 0, 5]


def test_the_program_reads_as_one_written_by_hand():
    formula = "bit ~ dbinom(1, p), logit(p) <- a[g] + b * x, a[g] ~ dnorm(0, 1.5), b ~ dexp(1)"
    assert (
        FormulaModel(formula, DATA).code()
        == """\
data {
  int N;
  int N_g;
  array[N] int bit;
  array[N] int g;
  vector[N] x;
}
parameters {
  vector[N_g] a;
  real<lower=0> b;
}
model {
  for (i in 1:N) {
    real logit_p = a[g[i]] + b * x[i];
    bit[i] ~ bernoulli_logit(logit_p);
  }
  a ~ normal(0, 1.5);
  b ~ exponential(1);
}
"""
    )


@pytest.mark.parametrize(
    "lines, name, least",
    [
        ("vector[12]: a | h == 1 ~ dnorm(0, 1) & T[0,], a | h == 2 ~ dnorm(5, 1)", "a", 0),
        ("ordered[3]: a ~ dnorm(0, 1) & T[-1,]", "a", -1),
        ("matrix[3, 3]: a ~ dnorm(0, 1) & T[u,]", "a", u[:, None]),
        ("holed ~ dnorm(0, 1) & T[zero,]", "holed_impute", 0),
    ],
)
def test_a_truncation_holds_where_no_declaration_can_state_it(lines, name, least):
    posterior = FormulaModel(lines, DATA | {"zero": 0}).bind()
    for q in np.random.default_rng(0).normal(1, 1.5, (40, posterior.dimension)):
        inside = (getattr(values_at(posterior, q), name) >= least).ravel()
        inside = inside[h == 1] if "|" in lines else inside
        assert np.isfinite(posterior.log_density_gradient(q)[0]) == inside.all()


def test_a_bar_after_a_derived_name_means_or():
    agrees(
        "y ~ dnorm(a * (high | bit), 1), high <- x > 0, a ~ dnorm(0, 1)",
        DATA,
        lambda v: normal(y, v.a * ((x > 0) | (bit == 1))) + normal(v.a),
    )

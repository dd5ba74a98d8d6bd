"""Each kind of term and prior, against a density written with NumPy and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.interpolate import BSpline
from support.regressions import (
    FRAME,
    WIDE,
    G,
    H,
    N,
    W,
    X,
    Y,
    Z,
    at_random_points,
    each_draw,
    has_density,
    intercept_prior,
    standard,
)

import instan
from instan.formulas.brm.bases import smooths

pytestmark = pytest.mark.filterwarnings("ignore:Do not trust")


def has_mean(fit, mean, priors=lambda draw: [], y=Y):
    """For a Gaussian outcome."""

    def terms(draw):
        return [stats.norm.logpdf(y, mean(draw), draw["sigma"]), WIDE(draw["sigma"]), *priors(draw)]

    has_density(fit, terms)


def orthonormal(x, degree):
    q, r = np.linalg.qr(np.vander(x, degree + 1, increasing=True))
    return (q * np.sign(np.diag(r))).T[1:]


B, C, ODD = H == 1, H == 2, G % 2
RANKS = orthonormal(np.arange(3), 2)[:, H]
KNOTS = [X.min()] * 4 + [np.median(X)] + [X.max()] * 4
SPLINES = BSpline.design_matrix(X, KNOTS, 3).toarray().T[1:]
DESIGNS = {
    "x * z": {"x": X, "z": Z, "x:z": X * Z},
    "(x + z + w)^2 - z:w": {"x": X, "z": Z, "w": W, "x:z": X * Z, "x:w": X * W},
    "h * x": {"hb": B, "hc": C, "x": X, "hb:x": B * X, "hc:x": C * X},
    "h / x": {"hb": B, "hc": C, "ha:x": (H == 0) * X, "hb:x": B * X, "hc:x": C * X},
    "0 + h + odd": {"ha": H == 0, "hb": B, "hc": C, "oddTRUE": ODD},
    "0 + h:x + h:odd": {f"h{x}:x": (k == H) * X for k, x in enumerate("abc")}
    | {f"h{x}:oddTRUE": (k == H) * ODD for k, x in enumerate("abc")},
    "0 + Intercept + h": {"Intercept": np.ones(N), "hb": B, "hc": C},
    "rank": {"rank.L": RANKS[0], "rank.Q": RANKS[1]},
    "factor(g) + relevel(h, 'c')": {f"factorg{k + 1}": k == G for k in (1, 2, 3)}
    | {"relevelhca": H == 0, "relevelhcb": B},
    "I(x^2) + log(w) + scale(z)": {
        "IxE2": X**2,
        "logw": np.log(W),
        "scalez": stats.zscore(Z, 0, 1),
    },
    "I(x**2) + base::log(w)": {"IxE2": X**2, "base::logw": np.log(W)},
    "poly(x, 2)": dict(zip(["polyx21", "polyx22"], orthonormal(X, 2), strict=True)),
    "bs(x, df = 4)": {f"bsxdfEQ4{k}": column for k, column in enumerate(SPLINES, 1)},
    ". - g - h - odd - rank": {"x": X, "z": Z, "w": W},
}


@pytest.mark.parametrize("right", DESIGNS)
def test_a_design(right):
    rank = pd.Categorical.from_codes(H, ["low", "mid", "high"], ordered=True)
    fit = at_random_points(f"y ~ {right}", FRAME.assign(odd=ODD == 1, rank=rank))
    is_centred = not right.startswith("0")
    columns = ({"Intercept": np.ones(N)} if is_centred else {}) | DESIGNS[right]
    assert list(instan.fixef(fit).index) == list(columns)

    def mean(draw):
        return sum(draw[f"b_{name}"] * column for name, column in columns.items())

    has_mean(fit, mean, lambda draw: [intercept_prior(mean(draw).mean())] * is_centred)


def test_an_offset_moves_the_intercepts_prior_too():
    fit = at_random_points("y ~ offset(w)")
    centre = round(np.median(Y), 1) - W.mean()
    has_mean(fit, lambda x: x["b_Intercept"] + W, lambda x: [WIDE(x["b_Intercept"] - centre)])


# Varying effects


def spreads(draw, *groups):
    return [x for g in groups for x in (WIDE(draw[f"sd_{g}"]), standard(draw[f"z_{g}"]))]


def test_correlated_effects():
    fit = at_random_points("y ~ 0 + (1 + x | g)", prior="prior(lkj(3), class = cor)")

    def mean(draw):
        rho, (a, b) = draw["cor_g__Intercept__x"], draw["z_g"].T
        slope = draw["sd_g__x"] * (rho * a + np.sqrt(1 - rho**2) * b)
        assert draw["r_g[2,x]"] == pytest.approx(slope[1])
        return draw["sd_g__Intercept"] * a[G] + slope[G] * X

    has_mean(fit, mean, lambda x: [*spreads(x, "g"), 2 * np.log1p(-(x["cor_g"] ** 2))])


def test_uncorrelated_effects():
    fit = at_random_points("y ~ 0 + (x || g)")
    assert not any(name.startswith("cor") for name in fit)
    design = np.column_stack([np.ones(N), X])
    has_mean(fit, lambda x: (x["z_g"][G] * x["sd_g"] * design).sum(1), lambda x: spreads(x, "g"))


def test_nested_effects():
    fit = at_random_points("y ~ 0 + (1 | h / g)")
    pairs = list(zip(FRAME["h"], FRAME["g"], strict=True))

    def mean(draw):
        return [draw[f"r_h[{h},Intercept]"] + draw[f"r_h:g[{h}_{g},Intercept]"] for h, g in pairs]

    has_mean(fit, mean, lambda draw: spreads(draw, "h", "h_g"))


def test_an_id_correlates_the_effects_of_two_parameters():
    fit = at_random_points("bf(y ~ 0 + (1 | i | g), sigma ~ 0 + (1 | i | g))")

    def terms(draw):
        rho, (a, b) = draw["cor_g__Intercept__sigma_Intercept"], draw["z_g"].T
        log_sigma = draw["sd_g__sigma_Intercept"] * (rho * a + np.sqrt(1 - rho**2) * b)
        rows = stats.norm.logpdf(Y, draw["sd_g__Intercept"] * a[G], np.exp(log_sigma[G]))
        return [rows, *spreads(draw, "g")]

    has_density(fit, terms)


def test_a_spread_for_each_stratum():
    fit = at_random_points("y ~ 0 + (1 | gr(g, by = odd))", FRAME.assign(odd=ODD))

    def sds(draw):
        return np.array([draw[f"sd_g__Intercept:odd{k}"] for k in (0, 1)])

    has_mean(
        fit, lambda x: sds(x)[ODD] * x["z_g"][G, 0], lambda x: [WIDE(sds(x)), standard(x["z_g"])]
    )


def test_a_known_covariance_is_matched_by_its_labels():
    known = np.array([[2, 1, 0.2], [1, 3, 0.5], [0.2, 0.5, 1]])
    given = pd.DataFrame(known, list("abc"), list("abc")).loc[list("cab"), list("cab")]
    fit = at_random_points("y ~ 0 + (1 | gr(h, cov = A))", data2={"A": given})
    factor = np.linalg.cholesky(known)
    has_mean(fit, lambda x: x["sd_h"] * (factor @ x["z_h"])[H, 0], lambda x: spreads(x, "h"))


def test_effects_with_heavy_tails():
    fit = at_random_points("y ~ 0 + (1 | gr(g, dist = 'student'))")

    def priors(draw):
        half = draw["df_g"] / 2
        mixing = stats.gamma.logpdf(draw["precision_g"], half, scale=1 / half)
        return [*spreads(draw, "g"), mixing, stats.gamma.logpdf(2 * half, 2, scale=10)]

    has_mean(fit, lambda x: (x["sd_g"] * x["z_g"][:, 0] / np.sqrt(x["precision_g"]))[G], priors)


def test_membership_of_several_groups():
    formula = "y ~ 0 + (1 + mmc(x, z) || mm(g, k, weights = cbind(w, 1)))"
    fit = at_random_points(formula, FRAME.assign(k=H + 3))

    def mean(draw):
        a, b = (draw["z_mmgk"] * draw["sd_mmgk"]).T
        return (W * (a[G] + b[G] * X) + a[H + 2] + b[H + 2] * Z) / (W + 1)

    has_mean(fit, mean, lambda draw: spreads(draw, "mmgk"))


# Smooths and processes


@pytest.mark.parametrize(
    ("term", "stem", "columns"), [("s(x, k = 5)", "sx", "x"), ("t2(x, z, k = 5)", "t2xz", "xz")]
)
def test_a_smooth_has_a_spread_for_each_penalty(term, stem, columns):
    """test_bases.py checks the bases themselves."""
    inputs = {name: FRAME[name].to_numpy() for name in columns}
    settings = {"k": 5 if stem == "sx" else [5]}
    [basis] = getattr(smooths, term.partition("(")[0])(inputs, **settings).evaluate(inputs, None)
    fit, titles = at_random_points(f"y ~ 0 + {term}"), enumerate(basis.penalised, 1)
    parts = {f"{stem}_{k}": matrix for k, matrix in titles}

    def mean(draw):
        wiggles = (draw[f"sds_{x}"] * matrix @ draw[f"zs_{x}"] for x, matrix in parts.items())
        return basis.free @ draw["bs"] + sum(wiggles)

    has_mean(
        fit, mean, lambda d: [WIDE(d[f"sds_{x}"]) + standard(d[f"zs_{x}"]).sum() for x in parts]
    )


LENGTH = "prior(exponential(1), class = lscale, coef = gpx)"
UNIT = X / np.ptp(X)


def process_priors(draw):
    return [WIDE(draw["sdgp_gpx"]), -draw["lscale_gpx"], standard(draw["zgp_gpx"])]


def test_an_exact_process():
    fit = at_random_points("y ~ 0 + gp(x, cov = 'matern32')", prior=LENGTH)

    def mean(draw):
        reach = np.sqrt(3) * np.abs(UNIT[:, None] - UNIT) / draw["lscale_gpx"]
        factor = np.linalg.cholesky((1 + reach) * np.exp(-reach) + 1e-12 * np.eye(N))
        return draw["sdgp_gpx"] * factor @ draw["zgp_gpx"]

    has_mean(fit, mean, process_priors)


def test_an_approximate_process():
    fit = at_random_points("y ~ 0 + gp(x, k = 6, c = 1.5)", prior=LENGTH)
    frequencies = np.arange(1, 7) * np.pi / 3
    basis = np.sin(np.outer(UNIT - UNIT.mean() + 1.5, frequencies)) / np.sqrt(1.5)

    def mean(draw):
        spectrum = 2 * np.pi * stats.norm.pdf(frequencies, 0, 1 / draw["lscale_gpx"])
        return draw["sdgp_gpx"] * basis @ (np.sqrt(spectrum) * draw["zgp_gpx"])

    has_mean(fit, mean, process_priors)


def test_the_default_length_scale_lies_between_the_distances():
    table = instan.get_prior("y ~ gp(g)", FRAME).query("`class` == 'lscale' and coef != ''")
    shape, scale = map(float, table["prior"].item().removeprefix("inv_gamma(")[:-1].split(","))
    assert stats.invgamma.cdf([1 / 3, 1], shape, 0, scale) == pytest.approx([0.01, 0.99], 1e-4)


# Predictors that are parameters too


def test_a_monotonic_effect_in_an_interaction():
    prior = "prior(dirichlet(c(3, 2, 1)), class = simo, coef = mog1)"
    fit = at_random_points("y ~ 0 + mo(g) + mo(g):x", prior=prior)

    def mean(draw):
        main, joint = (3 * np.cumsum([0, *draw[x]])[G] for x in ("simo_mog1", "simo_mog_x1"))
        return draw["bsp_mog"] * main + draw["bsp_mog:x"] * joint * X

    has_mean(fit, mean, lambda draw: [stats.dirichlet.logpdf(draw["simo_mog1"], [3, 2, 1])])


def test_a_predictor_measured_with_error():
    def true(draw):
        return draw["meanme_mex"] + draw["sdme_mex"] * draw["zme"][:, 0]

    has_mean(
        at_random_points("y ~ 0 + me(x, w)"),
        lambda draw: draw["bsp_mexw"] * true(draw),
        lambda draw: [stats.norm.logpdf(X, true(draw), W), standard(draw["zme"])],
    )


def test_a_missing_predictor_is_imputed_by_its_own_formula():
    formula = "bf(y ~ 0 + mi(x)) + bf(x | mi() ~ 0 + z) + set_rescor(FALSE)"
    fit = at_random_points(formula, FRAME.assign(x=np.where(np.arange(N) % 10 == 2, np.nan, X)))

    def terms(draw):
        x, sigma = X.copy(), [draw["sigma_y"], draw["sigma_x"]]
        x[2::10] = [draw[f"Ymi_x[{row}]"] for row in (3, 13, 23)]
        means = np.column_stack([draw["bsp_y_mix"] * x, draw["b_x_z"] * Z])
        return [stats.norm.logpdf(np.column_stack([Y, x]), means, sigma), WIDE(sigma)]

    has_density(fit, terms)


def test_an_outcome_measured_with_error():
    def terms(draw):
        true = stats.norm.logpdf(draw["Yl"], draw["b_x"] * X, draw["sigma"])
        return [true, stats.norm.logpdf(Y, draw["Yl"], W), WIDE(draw["sigma"])]

    has_density(at_random_points("y | mi(w) ~ 0 + x"), terms)


# Time and space


@pytest.mark.parametrize(
    ("term", "p", "q"), [("ar(t, h, p = 2)", 2, 0), ("ma(t, h)", 0, 1), ("arma(t, h)", 1, 1)]
)
def test_a_series_follows_its_time_within_its_group(term, p, q):
    time = np.arange(N) * 3 % 8
    fit = at_random_points(f"y ~ 0 + x + {term}", FRAME.assign(t=time))

    def mean(draw):
        ar, ma = (draw[name] if count else [] for name, count in (("ar", p), ("ma", q)))
        means = draw["b_x"] * X
        for series in range(3):
            errors = []  # the latest first
            for row in sorted(np.flatnonzero(series == H), key=time.__getitem__):
                means[row] += sum(a * b for a, b in zip(ma, errors, strict=False))
                error = Y[row] - means[row]
                means[row] += sum(a * b for a, b in zip(ar, errors, strict=False))
                errors.insert(0, error)
        return means

    has_mean(fit, mean)


@pytest.mark.parametrize("kind", ["escar", "esicar", "icar", "bym2"])
def test_neighbours_are_alike(kind):
    adjacent = np.array([[0, 1, 0, 0], [1, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0]])
    degrees = np.diag(adjacent.sum(axis=0))
    fit = at_random_points(f"y ~ 0 + car(M, gr = g, type = '{kind}')", data2={"M": adjacent})

    def priors(draw):
        sd, values = draw["sdcar"], draw["rcar"]
        if kind == "escar":
            covariance = sd**2 * np.linalg.inv(degrees - draw["car"] * adjacent)
            return [WIDE(sd), stats.multivariate_normal.logpdf(values, cov=covariance)]
        z, noise = draw["zcar"], draw["nszcar"] if kind == "bym2" else 0
        rho, typical = 1, 1
        if kind == "bym2":
            rho, typical = draw["rhocar"], stats.gmean(np.diag(np.linalg.pinv(degrees - adjacent)))
        assert values == pytest.approx(sd * (z * np.sqrt(rho / typical) + np.sqrt(1 - rho) * noise))
        assert kind != "esicar" or abs(z.sum()) < 1e-12
        slack = stats.norm.logpdf(z.sum(), 0, 0.004)
        return [WIDE(sd), -z @ (degrees - adjacent) @ z / 2, slack, standard(noise)]

    has_mean(fit, lambda draw: draw["rcar"][G], priors)


# Nonlinear formulas, and priors


def test_a_nonlinear_formula():
    fit = at_random_points(
        "bf(y ~ a * exp(-b * w^(1/2)), a ~ x, b ~ 0 + (1 | g), nl = TRUE)",
        prior="prior(normal(1, 2), nlpar = a)",
    )

    def mean(draw):
        b = np.array([draw[f"r_g__b[{g},Intercept]"] for g in G + 1])
        return (draw["b_a_Intercept"] + draw["b_a_x"] * X) * np.exp(-b * np.sqrt(W))

    has_mean(fit, mean, lambda draw: [stats.norm.logpdf(draw["b_a"], 1, 2), *spreads(draw, "g")])


def test_the_narrowest_prior_applies():
    priors = [
        "prior(normal(0, 2), class = b) + prior(constant(0.5), coef = w)",
        'set_prior("cauchy(1, 3)", coef = "z")',
    ]
    fit = at_random_points("y ~ 0 + x + z + w", prior=priors)
    has_mean(
        fit,
        lambda draw: draw["b_x"] * X + draw["b_z"] * Z + W / 2,
        lambda draw: [stats.norm.logpdf(draw["b_x"], 0, 2), stats.cauchy.logpdf(draw["b_z"], 1, 3)],
    )


def test_bounds_come_from_the_prior_or_its_support():
    prior = "c(prior(normal(0, 1), lb = 2), prior(uniform(5, 6), class = sigma))"
    fit = at_random_points("y ~ x", prior=prior)
    assert (fit["b_x"] > 2).all() and (abs(fit["sigma"] - 5.5) < 0.5).all()


def shrunk(prior, scales, priors):
    fit = at_random_points("y ~ 0 + x + z", prior=f"prior({prior})")
    np.testing.assert_allclose(fit["b"], each_draw(fit, scales) * fit["zb"])
    has_mean(fit, lambda x: x["b"] @ [X, Z], lambda x: [standard(x["zb"]), *priors(x)])


def test_the_horseshoe():
    def scales(draw):
        return (1 / (draw["hs_global"] * draw["hs_local"]) ** 2 + 1 / (9 * draw["hs_slab"])) ** -0.5

    def priors(draw):
        overall = stats.cauchy.logpdf(draw["hs_global"], 0, 0.2 / np.sqrt(N) * draw["sigma"])
        slab = stats.invgamma.logpdf(draw["hs_slab"], 2, 0, 2)
        return [overall, slab, stats.t.logpdf(draw["hs_local"], 3)]

    shrunk("horseshoe(3, par_ratio = 0.2, scale_slab = 3)", scales, priors)


def test_r2d2():
    def scales(draw):
        return draw["sigma"] * np.sqrt(draw["R2D2_phi"] / (1 / draw["R2D2_R2"] - 1))

    def priors(draw):
        shares = stats.dirichlet.logpdf(draw["R2D2_phi"], [0.5, 0.5])
        return [shares, stats.beta.logpdf(draw["R2D2_R2"], 3, 7)]

    shrunk("R2D2(mean_R2 = 0.3, prec_R2 = 10)", scales, priors)

"""Effects, hypotheses and scores of regression formulas, against closed forms."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import instan

pytestmark = pytest.mark.filterwarnings("ignore:Do not trust", "ignore:.*cannot be trusted")

RANDOM, N = np.random.default_rng(6), 96
X, W, G, H = RANDOM.normal(size=N), RANDOM.uniform(1, 3, N), np.arange(N) % 6, np.arange(N) // 24
FRAME = pd.DataFrame({"x": X, "w": W, "g": 300 + G, "h": np.array(list("pqrs"))[H], "dose": H + 1})
FRAME["y"] = 1 + X + X**2 * W / 4 + RANDOM.normal(size=6)[G] + RANDOM.normal(size=N)
FRAME["n"] = RANDOM.integers(5, 20, N)
FRAME["k"] = RANDOM.binomial(FRAME["n"], expit(X))
FRAME["on"], FRAME["day"] = X + RANDOM.normal(size=N) > 0, np.arange(N)
GRADES = np.digitize(X + RANDOM.logistic(size=N), [-1, 0.5])
FRAME["grade"] = pd.Categorical.from_codes(GRADES, ["poor", "fair", "good"], ordered=True)
MIXED = "y ~ x * w + I(x^2) + (x | g)"


@functools.cache
def brm(formula, family=None, prior=None):
    return instan.brm(formula, FRAME, family, prior, seed=1, chains=2, iter=500)


def close(table, expected, rtol=1e-5):
    np.testing.assert_allclose(table.draws, np.reshape(expected, table.draws.shape), rtol, 1e-5)


def coefficients(fit):
    return [x.to_numpy()[:, None] for _, x in instan.fixef(fit, summary=False).items()]


def test_a_slope_follows_its_predictor_through_every_term():
    fit = brm(MIXED)
    _, b, _, square, both = coefficients(fit)
    varying = instan.ranef(fit, summary=False)["g"]["x"].to_numpy()
    shared = b + both * W + 2 * square * X
    close(instan.slopes(fit, "x", by=True), (shared + varying[:, G]).mean(axis=1))
    close(instan.slopes(fit, "x", by=True, effects="population"), shared.mean(axis=1))
    table = instan.slopes(fit, "x", instan.datagrid(fit, x=0, w=0, g=None))
    close(table, b + varying)
    assert list(table["g"]) == list(range(300, 306))
    assert list(instan.slopes(fit, by=True)["term"]) == ["x", "w"]


def test_only_the_groups_that_are_not_named_are_typical():
    fit = brm("y ~ 1 + (1 | h / g)")
    effects = instan.ranef(fit, summary=False)["h"].to_numpy()
    close(instan.predictions(fit, instan.datagrid(fit, h=None)), coefficients(fit)[0] + effects)
    close(instan.predictions(fit, instan.datagrid(fit)), fit["b_Intercept"])
    with pytest.raises(instan.DataError, match="'z', which was not fitted"):
        instan.predictions(fit, {"h": "z"})


def test_numbers_that_stand_for_levels_get_contrasts():
    fit = brm("y ~ factor(dose) + on")
    table = instan.slopes(fit, by=True)
    assert list(table["contrast"]) == ["2 - 1", "3 - 1", "4 - 1", "True - False"]
    close(table, np.hstack(coefficients(fit)[1:]))
    fit = brm("y ~ mo(dose)")
    close(instan.comparisons(fit, {"dose": "minmax"}, by=True), 3 * fit["bsp_modose"])


def test_a_smooth_has_the_slope_of_its_curve():
    fit = brm("y ~ s(x, k = 6)")
    grid = np.linspace(-1, 1, 201)
    slope, curve = instan.slopes(fit, "x", {"x": grid}), fit.predict({"x": [-1, 1]}, "mean")
    np.testing.assert_allclose(np.trapezoid(slope.draws, grid), np.diff(curve)[:, 0], atol=1e-3)


def test_the_past_of_a_series_takes_back_no_part_of_an_effect():
    fit = brm("y ~ x + ar(day)")
    table = instan.comparisons(fit, by=True)
    close(table, fit["b_x"])
    close(instan.predictions(fit), fit.predict(kind="mean"))


def test_a_measured_predictor_has_the_slope_of_its_true_value():
    fit = brm("y ~ me(x, w / 10) + w")
    close(instan.comparisons(fit, "x", by=True), coefficients(fit)[-1])


def test_trials_are_held_and_plots_divide_by_them():
    fit = brm("k | trials(n) ~ x", "binomial")
    a, b = coefficients(fit)
    close(instan.predictions(fit, {"x": 1, "n": 1}), expit(a + b))
    p = expit(a + b * X)
    close(instan.slopes(fit, by=True), (FRAME["n"].to_numpy() * b * p * (1 - p)).mean(axis=1))
    curve, points = instan.effectplot(fit, points=True).axes[0].lines
    np.testing.assert_allclose(curve.get_ydata(), np.median(expit(a + b * curve.get_xdata()), 0))
    np.testing.assert_allclose(points.get_ydata(), FRAME["k"] / FRAME["n"])


def test_categories_keep_their_labels():
    fit = brm("grade ~ x", "cumulative")
    table = instan.predictions(fit, {"x": 1})
    assert list(table["category"]) == ["poor", "fair", "good"]
    close(table[:1], expit(fit["b_Intercept[1]"] - fit["b_x"]))
    found = instan.hypothesis(fit, "Intercept[2] > Intercept[1]").draws[:, 0]
    np.testing.assert_allclose(found, fit["b_Intercept[2]"] - fit["b_Intercept[1]"])
    [ax] = instan.ppcplot(fit).axes
    assert [text.get_text() for text in ax.get_xticklabels()] == ["poor", "fair", "good"]


def test_any_parameter_of_a_response_can_be_predicted():
    fit = brm("bf(w ~ x, sigma ~ x + (1 | g))", "lognormal")
    close(instan.predictions(fit, {"x": 2}, of="mu"), fit["b_Intercept + 2 * b_x"])
    close(instan.comparisons(fit, of="sigma", by=True, comparison="lnratio"), fit["b_sigma_x"])
    with pytest.raises(instan.CheckError, match="no response or parameter nu. It has w, mu, sigma"):
        instan.predictions(fit, of="nu")


def test_each_response_has_its_own_predictors():
    fit = brm("bf(y ~ x) + bf(log(w) ~ on) + set_rescor(FALSE)")
    close(instan.comparisons(fit, of="log(w)", by=True), fit["b_logw_onTRUE"])
    with pytest.raises(instan.CheckError, match='Name one, as in of="y"'):
        instan.predictions(fit)


def test_hypotheses_take_brmss_names():
    fit = brm(MIXED)
    table = instan.hypothesis(fit, ["x:w > x", "Intercept > 0", "r_g[301,x] < cor_g__Intercept__x"])
    expected = ["b_x:w - b_x", "b_Intercept", "r_g[301,x] - cor_g__Intercept__x"]
    np.testing.assert_allclose(table.draws.T, [fit[each] for each in expected])
    table = instan.hypothesis(fit, "x + w > 0", scope="coef", group="g")
    assert table["Hypothesis"][2] == "(x + w) > 0 [301]"
    np.testing.assert_allclose(table.draws[:, 1], fit["b_x + b_w + r_g[301,x]"])


def test_a_bayes_factor_needs_only_the_prior_that_it_is_about():
    fit = brm("y ~ x + on + (1 | g)", prior="prior(normal(0, 2), coef = onTRUE)")
    table = instan.hypothesis(fit, ["onTRUE = 0", "x = 0", "Intercept = 0"], seed=1)
    draws = fit["b_onTRUE"]
    nearly = stats.norm.pdf(0, draws.mean(), draws.std()) / stats.norm.pdf(0, 0, 2)
    assert table["Evid.Ratio"][1] == pytest.approx(nearly, rel=0.35)
    assert table["Evid.Ratio"][1:].isna().all() and "`x = 0` has no evidence ratio" in repr(table)
    assert instan.hypothesis(fit, "Intercept = 1", "sd", "g")["Evid.Ratio"].item() > 1


def test_scores_take_the_columns_of_the_frame():
    fit = brm("y ~ x")
    a, b = coefficients(fit)
    own = stats.norm.logpdf(FRAME["y"][:5], a + b * X[:5], fit["sigma"][:, None])
    expected = logsumexp(own, axis=0) - np.log(fit.num_draws)
    np.testing.assert_allclose(instan.holdout(fit, FRAME[:5], True)["lppd"], expected)
    table = instan.lfo(brm("y ~ dose"), 2, time="dose", pointwise=True, seed=1)
    assert list(table["observation"]) == ["3", "4"]
    assert "6 groups" in repr(instan.kfold(brm(MIXED), 2, "g", seed=1))


@pytest.mark.parametrize("more", ["", "+ weights(dose)", "+ trunc(lb = 0.5)", "+ trunc(ub = 4)"])
def test_censored_times_have_survival_curves_by_group(more):
    fit = brm(f"w | cens(on) {more} ~ h", "weibull")
    x, y = instan.ppcplot(fit, by="h", n=3).axes[0].lines[-1].get_data()
    seen = stats.CensoredData.right_censored(W[H == 0], FRAME["on"][H == 0])
    np.testing.assert_allclose(y[1:], stats.ecdf(seen).sf.evaluate(x[1:]))


def test_values_in_intervals_are_not_plotted_as_if_seen():
    with pytest.raises(instan.CheckError, match="censored from the left or to an interval"):
        instan.ppcplot(brm("w | cens(2 * on, w + 1) ~ 1"))


@pytest.mark.parametrize("start", [pd.Timestamp("2020-01-01"), pd.Timedelta(0)])
def test_times_in_new_data_count_days(start):
    frame = FRAME.assign(when=start + pd.to_timedelta(FRAME["day"], "D"))
    fit = instan.brm("y ~ poly(when, 2)", frame, seed=1, chains=1, iter=200)
    close(instan.slopes(fit, "when", frame), instan.slopes(fit, "when").draws)
    week = instan.comparisons(fit, {"when": pd.Timedelta(weeks=1)}, frame[:1])
    close(week, np.diff(fit.predict(kind="mean")[:, [0, 7]]))
    [curve] = instan.effectplot(fit, "when", at={"when": frame["when"][:3]}).axes[0].lines
    np.testing.assert_allclose(np.diff(curve.get_xdata()), 1)


def test_two_new_groups_in_a_contrast_have_effects_of_their_own():
    fit = brm("y ~ on + (1 | g / on)")
    new, b = {"g": 999, "on": False}, fit["b_onTRUE"]
    change = instan.comparisons(fit, "on", new, new_groups=True, seed=1).draws[:, 0]
    both = instan.predictions(fit, new, variables="on", new_groups=True, seed=1).draws
    for found in (change, both[:, 1] - both[:, 0]):
        assert abs(np.std((found - b) / fit["sd_g:on__Intercept"]) - np.sqrt(2)) < 0.2


def test_both_sides_of_a_contrast_lie_on_one_gaussian_process():
    fit = brm("y ~ gp(g)")
    sd, length = fit["sdgp_gpg"], 5 * fit["lscale_gpg"]
    far = instan.comparisons(fit, {"g": [1000, 2000]}, {"g": 0}, seed=1).draws[:, 0]
    assert abs(np.std(far / sd) - np.sqrt(2)) < 0.2
    slopes = instan.slopes(fit, "g", {"g": [300, 1000]}, seed=1).draws
    assert abs(np.std(slopes[:, 1] * length / sd) - 1) < 0.15
    assert np.std(slopes[:, 0] * length / sd) < 1.15


def test_a_new_group_varies_as_its_stratum_does():
    fit = brm("y ~ 0 + (1 | gr(h, by = dose > 2))")
    drawn = instan.predictions(fit, {"dose": [1, 4]}, kind="outcome", seed=1).draws
    sds = [x.to_numpy() for name, x in fit.draws_pd().items() if name.startswith("sd_h")]
    np.testing.assert_allclose(np.std(drawn.T / np.hypot(sds, fit["sigma"]), axis=1), 1, atol=0.12)


def test_a_group_that_is_named_is_not_silently_passed_over():
    with pytest.raises(instan.DataError, match="g is given, but not dose"):
        instan.predictions(brm("y ~ 1 + (1 | mm(g, dose))"), {"g": 300})
    with pytest.warns(instan.InstanWarning, match="newdata has G but no g"):
        instan.predictions(brm(MIXED), {"x": 0, "w": 1, "G": 300})


def test_there_is_no_slope_at_a_jump():
    fit = brm("y ~ dose + I(dose > 2)")
    with pytest.raises(instan.CheckError, match="jumps where dose is 2.*in row 25"):
        instan.slopes(fit, by=True)
    close(instan.slopes(fit, "dose", {"dose": 2.5}), fit["b_dose"])
    fit = brm("y ~ dose + (1 | dose)")
    with pytest.raises(instan.DataError, match="dose also picks varying effects"):
        instan.slopes(fit, by=True, new_groups=True)
    close(instan.slopes(fit, by=True, effects="population"), fit["b_dose"])


def test_a_series_is_kept_in_step_with_the_rows():
    named = FRAME.rename(index="row {}".format).assign(x=np.where(G, X, np.nan))
    shuffled, kept = named.sort_values("w"), G > 0
    fit = instan.brm("y ~ x", {"y": named["y"], "x": shuffled["x"]}, seed=1, chains=1, iter=200)
    a, b = coefficients(fit)
    close(instan.predictions(fit), a + b * X[kept])
    wanted = a + b * np.average(X[kept], weights=W[kept])
    for weights in (W, W[kept], shuffled["w"], shuffled.dropna()["w"]):
        close(instan.predictions(fit, weights=weights), wanted)
    close(instan.predictions(fit, named.dropna(), weights=shuffled.dropna()["w"]), wanted)
    folds = instan.kfold(fit, 2, shuffled["on"], pointwise=True, seed=1)["fold"].to_numpy()
    assert len(set(zip(folds, FRAME["on"][kept], strict=True))) == 2
    with pytest.warns(instan.InstanWarning, match="index of by is that of the rows in another"):
        instan.predictions(brm("y ~ x"), by=FRAME.sort_values("w")["on"])


def test_two_combinations_of_labels_are_not_merged():
    data = {"y": [1, 2], "u": ["a_b", "a"], "v": ["c", "b_c"]}
    with pytest.raises(instan.DataError, match="would both be called a_b_c"):
        instan.brm("y ~ (1 | u:v)", data, empty=True)


@pytest.mark.parametrize("options", [{"class_": "sd"}, {"group": "g"}])
def test_a_class_or_group_that_misses_does_not_give_the_centred_intercept(options):
    with pytest.raises(instan.InstanError, match="The fit has no .*_Intercept. Check class_"):
        instan.hypothesis(brm(MIXED), "Intercept > 0", **options)


def test_a_series_is_not_forecast_from_its_future():
    fit = instan.brm("y ~ ar(day)", FRAME[::-1], seed=1, chains=1, iter=200)
    with pytest.raises(instan.CheckError, match='not in the order of day. Pass time="day"'):
        instan.lfo(fit)


def test_scores_under_other_weights_are_not_alike():
    fits = {"plain": brm("y ~ x"), "weighted": brm("y | weights(w) ~ x"), "mixed": brm(MIXED)}
    text = " ".join(repr(instan.compare(fits)).split())
    assert "plain and weighted differ in their weights" in text and "mixed differ" not in text


def test_scores_go_by_the_labels_of_the_categories():
    fit, scores = brm("grade ~ x", "cumulative"), {"good": 10, "poor": 0, "fair": 3}
    wanted = fit.predict(kind="mean").mean(axis=1) @ [0, 3, 10]
    for given in (scores, pd.Series(scores), pd.Series([0, 3, 10])):
        close(instan.predictions(fit, by=True, scores=given), wanted)
    points = instan.effectplot(fit, "x", scores=scores, points=True).axes[0].lines[-1]
    np.testing.assert_allclose(points.get_ydata(), np.array([0, 3, 10])[GRADES])
    with pytest.raises(instan.DataError, match="it lacks .*fair"):
        instan.predictions(fit, scores={"good": 1, "poor": 0})


@pytest.mark.parametrize("score", [instan.kfold, instan.lfo])
def test_draws_from_the_prior_are_not_scored_by_refits(score):
    with pytest.raises(instan.CheckError, match="from the prior"):
        score(brm("y ~ 1").prior())


def test_compare_notes_regressions_that_leave_out_different_rows():
    frame = FRAME.sort_values("on")  # so that the outcomes that are left agree
    frame.loc[frame.index[0], "x"] = frame.loc[frame.index[5], "w"] = np.nan
    fits = [instan.brm(f"on ~ {x}", frame, "bernoulli", seed=1, chains=2) for x in "xw"]
    assert "leave out different rows" in " ".join(str(instan.compare(fits)).split())


def test_categories_in_another_order_are_the_same_observations():
    text = FRAME.astype({"grade": str})
    fits = [brm("grade ~ x", "cumulative"), instan.brm("grade ~ x", text, "categorical", seed=1)]
    a, b = (instan.WAIC(fit, pointwise=True)["WAIC"].to_numpy() for fit in fits)
    assert instan.compare(fits)["dSE"].iloc[1] == pytest.approx(np.sqrt(N * np.var(a - b, ddof=1)))


def test_a_response_is_scored_under_the_name_that_it_was_given():
    fit = brm("bf(log(w) ~ x) + bf(k ~ x, family = poisson) + set_rescor(FALSE)")
    for name in ("log(w)", "k"):
        np.testing.assert_allclose(fit.log_lik(of=name), fit.predict(kind="log_lik", of=name))


def test_r2_says_that_censored_values_spoil_it():
    fit = instan.brm("w | cens(on) ~ 1", {"w": W, "on": FRAME["on"]}, "weibull", seed=1)
    assert "censored values count as if" in str(instan.bayes_R2(fit))


@pytest.mark.parametrize(("right", "terms"), [("x", ["x"]), ("x + w", ["x", "w"])])
def test_an_exposure_has_an_effect_only_if_it_is_a_predictor_too(right, terms):
    fit = brm(f"k ~ {right} + offset(log(w))", "poisson")
    assert list(instan.slopes(fit, by=True)["term"]) == terms


def test_the_odds_of_a_binomial_are_those_of_one_trial():
    rare = pd.DataFrame({"t": [0, 1] * 20, "n": 10, "k": [0, 1, 0, 0, 1, 1, 0, 1] * 5})
    fit = instan.brm("k | trials(n) ~ t", rare, "binomial", seed=1)
    found = instan.comparisons(fit, "t", by=True, comparison="lnor")
    assert found["estimate"].item() == pytest.approx(np.median(fit["b_t"]))
    with pytest.raises(instan.DataError, match="one number of trials"):
        instan.comparisons(fit, "t", newdata=rare.assign(n=[9, 10] * 20), comparison="oddsratio")


@pytest.mark.parametrize("addition", ["mi()", "mi(w)"])
def test_a_missing_outcome_is_no_observation(addition):
    frame = FRAME.assign(y=(9 * X + FRAME["y"]).where(np.arange(N) % 3 > 0))
    fit = instan.brm(f"y | {addition} ~ x", frame, seed=1)
    seen = frame["y"].notna().to_numpy()
    np.testing.assert_array_equal(fit.observed()["y"], frame["y"][seen])
    np.testing.assert_array_equal(fit.to_arviz()["observed_data"]["y"], frame["y"])
    assert len(instan.ppcplot(fit, by=frame["on"]).axes) == 2
    means = fit.predict(kind="mean")[:, seen]
    share = means.var(1) / (means.var(1) + (frame["y"].to_numpy()[seen] - means).var(1))
    assert instan.bayes_R2(fit)["estimate"].item() == pytest.approx(np.median(share))

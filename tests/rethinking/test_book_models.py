"""`link`, `sim` and `extract_prior` on the book's less plain models, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import instan
from instan import DataError
from instan.checks.priors import prior_draws
from instan.rethinking import FormulaModel, extract_prior, link, quap, sim

random = np.random.default_rng(3)
N = 12
x, w, y = random.normal(size=(3, N))
rows = np.arange(N)
DATA = {"x": x, "w": w, "y": y, "N": N, "id": rows + 1, "g": rows % 4 + 1, "h": rows % 3 + 1}
DATA |= {"k": rows % 2, "D": abs(rows - rows[:, None]), "holed": np.where(rows == 2, np.nan, w)}
PRIORS = "a ~ dnorm(0, 1), s ~ dexp(1)"
ONES = np.ones(2000)


def repeated(**values):
    return {name: np.broadcast_to(x, (len(ONES), *np.shape(x))) for name, x in values.items()}


@pytest.mark.parametrize(
    "lines",
    [
        "vector[N]: f ~ dnorm(0, s)",
        "vector[12]: f ~ multi_normal(0, S), matrix[12, 12]: S <- cov_GPL2(D, s, 1, 0.1)",
        "vector[N]: f <<- z * s, vector[N]: z ~ dnorm(0, 1)",
    ],
)
def test_groups_that_are_as_many_as_the_rows_outlast_new_rows(lines):
    model = FormulaModel(f"y ~ dnorm(mu, 1), mu <- a * x + f[id], {lines}, {PRIORS}", DATA)
    post = repeated(a=2, s=1, **{"z" if "z" in lines else "f": w})
    found = link(model, {"x": [1, 2], "id": [7, 3]}, post=post)
    np.testing.assert_allclose(found[0], [2 + w[6], 4 + w[2]])


def test_a_new_actor_gets_effects_that_have_a_scale_for_each_treatment():
    lines = """y ~ dnorm(mu, 1), mu <- v[g, h], matrix[g, 3]: v <- compose_noncentered(s, L, Z),
        matrix[3, g]: Z ~ dnorm(0, 1), vector[3]: s ~ dexp(1),
        cholesky_factor_corr[3]: L ~ lkj_corr_cholesky(2)"""
    post = repeated(s=[1, 2, 3], L=np.eye(3), Z=np.ones((3, 4)))
    found = link(FormulaModel(lines, DATA), {"g": [1, 5, 5], "h": [2, 1, 3]}, post=post, seed=1)
    np.testing.assert_allclose(found.mean(axis=0), [2, 0, 0], atol=0.2)
    np.testing.assert_allclose(found.std(axis=0), [0, 1, 3], atol=0.2)


def test_an_outcome_with_missing_values_is_simulated_in_every_row():
    model = FormulaModel(f"holed ~ dnorm(a * x, s), {PRIORS}", DATA)
    np.testing.assert_allclose(sim(model, post=repeated(a=2, s=1e-9))[0], 2 * x, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Do not trust")
def test_new_rows_need_nothing_that_was_imputed():
    lines = f"y ~ dnorm(mu, s), mu <- a * holed + x, holed ~ dnorm(a * x, s), {PRIORS}"
    model, post = FormulaModel(lines, DATA), repeated(a=2, s=1e-9)
    new = {"x": [1, 2], "holed": [3, 4]}
    np.testing.assert_allclose(link(model, new, post=post)[0], [7, 10])
    np.testing.assert_allclose(sim(model, post=post, vars=["holed", "y"]).y[0], 5 * x, atol=1e-6)
    fit = model.generate_quantities(None, {"a": [2], "s": [1], "holed_impute": [[0]]})
    np.testing.assert_allclose(fit.predict(new, "mean"), [[7, 10]])


def test_new_rows_of_one_outcome_leave_those_of_another():
    model = FormulaModel(
        f"y ~ dnorm(a * x, s), v ~ dnorm(a * u, s), {PRIORS}", DATA | {"u": w[:5], "v": y[:5]}
    )
    found = sim(model, {"x": [1, 2]}, post=repeated(a=2, s=1e-9), vars=["y", "v"])
    np.testing.assert_allclose(found.v[0], 2 * w[:5], atol=1e-6)


def test_the_members_of_a_vector_share_its_log_likelihood():
    post = repeated(a=1, s=2)
    each = stats.norm.logpdf([y, w], 1, 2)
    pairs = f"c(y, w) ~ multi_normal(c(a, a), S), matrix[2, 2]: S <- I * s^2, {PRIORS}"
    model = FormulaModel(pairs, DATA | {"I": np.eye(2)})
    np.testing.assert_allclose(sim(model, post=post, vars="w", ll=True)[0], each.sum(axis=0))
    whole = f"y ~ multi_normal(a * 1, S), matrix[N, N]: S <- I * s^2, {PRIORS}"
    model = FormulaModel(whole, DATA | {"I": np.eye(N)})
    np.testing.assert_allclose(sim(model, post=post, ll=True)[0], [each[0].sum()])


@pytest.mark.parametrize(
    ("lines", "wanted"),
    [
        ("y ~ custom(normal_lpdf((y - a) / s | 0, 1) - log(s))", stats.norm.logpdf(y, 1, 2)),
        ("y ~ dnorm(a, s), y ~ dnorm(a, s)", 2 * stats.norm.logpdf(y, 1, 2)),
        ("y ~ dnorm(a, s), w ~ custom(std_normal_lpdf((y - a) / s))", stats.norm.logpdf(y, 1, 2)),
    ],
)
@pytest.mark.filterwarnings("ignore:Do not trust")
def test_the_lines_give_a_log_likelihood_that_the_program_hides(lines, wanted):
    fit = FormulaModel(f"{lines}, {PRIORS}", DATA).generate_quantities(None, {"a": [1], "s": [2]})
    np.testing.assert_allclose(fit.log_lik(), [wanted])


def test_an_outcome_is_drawn_though_a_density_by_hand_reads_it():
    lines = f"y ~ dnorm(a * x, s), w ~ custom(normal_lpdf(w - a * y | 0, 1)), {PRIORS}"
    drawn = sim(FormulaModel(lines, DATA), post=repeated(a=2, s=1e-9))
    np.testing.assert_allclose(drawn[0], 2 * x, atol=1e-6)


def test_replace_takes_effect_under_a_link():
    model = FormulaModel("k ~ dbinom(1, p), logit(p) <- a * x, a ~ dnorm(0, 1)", DATA)
    for new in (None, {"x": [0, 1]}):
        drawn = sim(model, new, post=repeated(a=0), replace={"p": 0.9}, seed=1)
        assert drawn.mean() == pytest.approx(0.9, abs=0.02)


def test_a_misspelt_column_of_the_fitted_size_is_refused():
    fit = quap(f"y ~ dnorm(a * height + x, s), {PRIORS}", DATA | {"height": w})
    with pytest.raises(DataError, match=r"lack height\. They have heigth"):
        fit.predict({"x": x + 1, "heigth": w + 1})


def test_a_frame_of_new_data_is_matched_by_its_columns(tmp_path):
    X = pd.DataFrame({"tv": x, "radio": w})
    quap("y ~ dnorm(mu, 1), mu <- X %*% b, b ~ dnorm(0, 1)", {"X": X, "y": y}).save(tmp_path / "f")
    fit = instan.load(tmp_path / "f").update()
    wanted = link(fit)[:, :3]
    for new in (X[["radio", "tv"]], X.to_numpy(), X.set_axis(["p", "q"], axis=1)):
        np.testing.assert_allclose(link(fit, {"X": new[:3]}), wanted)
    with pytest.raises(DataError, match="lacks 'tv'"):
        fit.predict({"X": X.rename(columns={"tv": "web"})})


@pytest.mark.parametrize(
    ("line", "cell", "law"),
    [
        ("corr_matrix[3]: v ~ dlkjcorr(2)", (0, 2), stats.beta(2.5, 2.5, -1, 2).cdf),
        ("cholesky_factor_corr[2]: v ~ lkj_corr_cholesky(3)", (1, 0), stats.beta(3, 3, -1, 2).cdf),
        ("ordered[3]: v ~ dnorm(1, 2)", (2,), lambda v: stats.norm.cdf(v, 1, 2) ** 3),
        ("ordered[2]: v[g] ~ dnorm(0, 1)", (3, 1), lambda v: stats.norm.cdf(v) ** 2),
        ("positive_ordered[2]: v ~ dnorm(0, 1)", (1,), lambda v: stats.halfnorm.cdf(v) ** 2),
    ],
)
def test_constrained_priors_are_drawn_independently(line, cell, law):
    model = FormulaModel(f"y ~ dnorm(a, s), {line}, {PRIORS}", DATA)
    assert prior_draws(model.bind(), 4, seed=1).method.record()["stats"] is None
    assert stats.kstest(extract_prior(model, 4000, seed=1).v[:, *cell], law).pvalue > 0.001


def test_an_ordered_vector_with_a_prior_for_each_element_is_no_sorted_draw():
    model = FormulaModel("ordered[2]: v ~ dnorm(m, 1)", {"m": [1, -1]})
    gap = np.diff(extract_prior(model, 2000, seed=1).v)
    assert gap.mean() == pytest.approx(stats.truncnorm.mean(2**0.5, np.inf, -2, 2**0.5), abs=0.06)


def test_an_ensemble_needs_no_linear_model_and_takes_the_first_of_joint_outcomes():
    lines = f"c(y, w) ~ multi_normal(c(a, a), S), matrix[2, 2]: S <- I * s^2, {PRIORS}"
    found = instan.ensemble([quap(lines, DATA | {"I": np.eye(2)})], n=10)
    assert {name: draws.shape for name, draws in found.items()} == {"sim": (10, N)}

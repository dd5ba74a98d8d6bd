"""What students type, and the book's smaller functions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from support.formulas import agrees

import instan
from instan import DataError, InstanWarning, ProgramError, SamplingError
from instan.rethinking import FormulaModel

X = np.array([-1.5, -0.5, 0.2, 0.5, 1.1, 2.0])
Y = np.array([-1.0, 0.3, 0.1, 1.2, 0.8, 2.5])
LINE = "y ~ dnorm(mu, 1), mu <- a + b * x, c(a, b) ~ dnorm(0, 1)"
GROUPS = "y ~ dnorm(a[g], 1), a[g] ~ dnorm(0, s), s ~ dexp(1)"
IDS = [372, 308, 330, 308, 372, 330]


@pytest.fixture(scope="module")
def line():
    return instan.ulam(LINE, {"x": X, "y": Y}, iter_sampling=1e3, seed=1)


def test_counts_may_be_written_as_floats(line):
    assert len(instan.extract_samples(line, n=1e2).a) == 100
    assert len(instan.extract_prior(line, n=1e2).a) == 100
    for function in (instan.link, instan.sim):
        assert function(line, n=1e2).shape == (100, 6)
    assert line.predict(draws=1e2).shape == line.replicates(1e2)["y"].shape == (100, 6)
    with pytest.raises(SamplingError, match="n must be a whole number"):
        instan.extract_samples(line, n=2.5)


def test_signs_from_a_pdf():
    typeset = "y ∼ dnorm(mu, 1), mu <− a − b ∗ xˆ2 × (x ≥ 0), a ˜ dnorm(0, 1), b ∼ dnorm(−1, 1)"
    plain = "y ~ dnorm(mu, 1), mu <- a - b * x^2 * (x >= 0), a ~ dnorm(0, 1), b ~ dnorm(-1, 1)"
    one, other = (FormulaModel(text, {"x": X, "y": Y}).code() for text in (typeset, plain))
    assert one == other
    data = {"y": Y[:2], "g": ["1–5", "6–9"]}  # a label keeps its own dash
    model = FormulaModel("y ∼ dnorm(a * (g == “6–9”), 1), a ∼ dnorm(0, 1)", data)
    assert "== 2" in model.code()


def test_stan_from_a_pdf_runs_with_a_warning():
    with pytest.warns(InstanWarning, match="instan reads `.` as `.`, but Stan does not") as caught:
        model = instan.Model(code="parameters { real m; } model { m ∼ normal(−2ˆ2, 1); }")
    assert len(caught) == 3
    assert model.bind({}).log_density_gradient([1.0])[1] == pytest.approx([-5])


def test_missing_values_under_a_joint_density_with_a_quoted_mean():
    holed, distance = np.where(X == 0.2, np.nan, Y), abs(X[:, None] - X)
    formula = """y ~ multi_normal('rep_vector(0, N)', K),
        matrix[N, N]: K <- cov_GPL1(D, e, 1, 0.1), e ~ dexp(1)"""

    def density(at):
        whole = np.where(X == 0.2, at.y_impute[0], Y)
        cov = at.e * np.exp(-distance) + 0.1 * np.eye(6)
        return stats.multivariate_normal.logpdf(whole, cov=cov) - at.e

    agrees(formula, {"y": holed, "D": distance, "N": 6}, density)
    model = FormulaModel(formula, {"y": holed, "D": distance, "N": 6})
    post = {"e": np.full(2000, 2.0), "y_impute": np.zeros((2000, 1))}
    drawn = instan.sim(model, post=post, seed=1)
    assert_allclose(np.cov(drawn.T), 2 * np.exp(-distance) + 0.1 * np.eye(6), atol=0.25)
    with pytest.raises(instan.CheckError, match="some values are imputed"):
        instan.sim(model, post=post, ll=True)
    with pytest.raises(ProgramError, match="(?s)column 20.*Expected"):
        FormulaModel("y ~ dnorm('2 * (a +', 1)", {"y": Y})


def test_an_outcome_of_yes_and_no(tmp_path):
    answers = ["Yes", "no", "Yes", "YES", "No", "Yes"]
    fit = instan.ulam("y ~ dbern(p), p ~ dunif(0, 1)", {"y": answers}, seed=1)
    assert fit["p"].mean() == pytest.approx(5 / 8, abs=0.01)
    fit.save(tmp_path / "yes.fit")
    code = """data { int N; array[N] int y; } parameters { real<lower=0, upper=1> p; }
        model { y ~ bernoulli(p); }"""
    for each in (instan.load(tmp_path / "yes.fit"), instan.Model(code=code).sample({"y": answers})):
        assert_array_equal(each.observed()["y"], [1, 0, 1, 1, 0, 1])
        found = each.predict({"y": ["No", "Yes"]}, "log_lik")
        assert_allclose(np.exp(found), np.column_stack([1 - each["p"], each["p"]]))
    with pytest.raises(DataError, match="as `y == 'lived'` does"):
        FormulaModel("y ~ dbern(p), p ~ dunif(0, 1)", {"y": ["lived", "died"]})


def test_sparse_ids_are_labels(tmp_path):
    fit = instan.ulam(GROUPS.replace("0, s", "0, 1"), {"y": Y, "g": IDS}, seed=1)
    means = pd.Series(Y).groupby(IDS).sum() / 3  # two rows and the prior
    table = instan.precis(fit, 2, "a")
    assert list(table.index) == ["a[308]", "a[330]", "a[372]"]
    assert_allclose(table["mean"], means, atol=0.04)
    fit.save(tmp_path / "ids.fit")
    for each in (fit, instan.load(tmp_path / "ids.fit")):
        assert_allclose(each.predict({"g": [330]}, "mean")[:, 0], fit["a[330]"])
    with pytest.raises(DataError, match="'331', which was not fitted"):
        fit.predict({"g": [331]})


@pytest.mark.filterwarnings("ignore::instan.InstanWarning")
@pytest.mark.parametrize(
    ("formula", "data", "size"),
    [
        (GROUPS, {"g": [1, 2, 3, 5, 6, 6]}, 6),
        (GROUPS, {"g": [7] * 6}, 7),
        (GROUPS.replace("a[g] ~", "vector[400]: a ~"), {}, 400),
        (GROUPS.replace("a[g], 1", "a[g] + u[g], 1"), {"u": np.arange(400.0)}, 372),
        ("y ~ dnorm(a[g], 1), vector[372]: z ~ dnorm(0, 1), vector[g]: a <<- 2 * z", {}, 372),
        (GROUPS.replace("0, s", "u, s"), {"u": np.arange(372.0)}, 372),
        (GROUPS.replace("a[g], 1", "a[g] + s * g, 1"), {}, 372),
        (GROUPS.replace("a[g], 1", "a[g] - a[1], 1"), {}, 372),
        (GROUPS.replace("a[g], 1", "a[g] - a[h], 1"), {"h": [401] * 6}, 4),  # as shared labels
    ],
)
def test_ids_are_labels_only_where_their_numbers_cannot_matter(formula, data, size):
    layout = FormulaModel(formula, {"y": Y, "g": IDS} | data).bind().layout
    assert layout.parameters[0].shape == (size,)


@pytest.mark.parametrize(
    ("cell", "fix"), [("about 1.5", "Correct it"), ("1,250.5", "no thousands separators")]
)
def test_a_stray_cell_among_numbers_is_named(line, cell, fix):
    text = ["0.5", "1", "2", cell, "3", "4.5"]
    calls = [
        lambda: FormulaModel(LINE, {"x": text, "y": Y}),
        lambda: FormulaModel(LINE.replace("x", "z").replace("y", "x"), {"z": X, "x": text}),
        lambda: instan.link(line, {"x": text}),
        lambda: instan.standardize(text),
    ]
    for call in calls:
        with pytest.raises(DataError, match=rf"x\[4\] is the text '{cell}'.*{fix}"):
            call()
    assert f"x is left out: x[4] is the text '{cell}'" in str(instan.precis({"x": text, "y": Y}))


def test_an_infinite_cell_is_named():
    x, message = np.where(X == 0.2, -np.inf, X), r"x\[3\] is -inf"
    with pytest.raises(SamplingError, match=message), pytest.warns(InstanWarning, match=message):
        instan.quap(LINE, {"x": x, "y": Y})
    with pytest.raises(DataError, match=message):
        instan.standardize(x)
    with pytest.warns(InstanWarning, match=message):
        FormulaModel(
            "y ~ dbern(p), logit(p) <- b * x, b ~ dnorm(0, 1)", {"x": x, "y": Y > 0}
        ).bind()


def test_precis_never_hides_everything():
    table = instan.precis({"a": np.ones((5, 2)), "m": np.ones((5, 2, 2))})
    assert list(table.index) == ["a[1]", "a[2]"] and "See depth=3" in str(table)
    assert "DataFrame" not in str(instan.precis({"name": ["a", "b"]}))


def test_lkj_correlations_have_their_beta_margin():
    draws = instan.rlkjcorr(2e3, K=3, eta=2, seed=1)
    assert draws.shape == (2000, 3, 3) and np.linalg.eigvalsh(draws).min() > 0
    for row, column in ((0, 1), (1, 2)):
        assert stats.kstest(draws[:, row, column], stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 0.01


def test_the_ordered_logit():
    cuts, phi = [-1, 0.5], np.array([0, 2.0])
    below = stats.logistic.cdf([*cuts, np.inf], phi[:, None])
    assert_allclose(instan.pordlogit([1, 2, 3], phi, cuts), below)
    assert_allclose(instan.dordlogit(3, phi, cuts, log=True), stats.logistic.logsf(0.5, phi))
    counts = np.bincount(instan.rordlogit(1e4, 2, cuts, seed=1))[1:]
    assert stats.chisquare(counts, 1e4 * np.diff(below[1], prepend=0)).pvalue > 0.01
    with pytest.raises(ValueError, match="categories from 1 to 3"):
        instan.pordlogit(0, 0, cuts)


def test_the_happy_marry_sooner():
    people = instan.sim_happiness(N_births=2000)
    assert len(people) == 65 * 2000 and not people.query("age < 18").married.any()
    chance = 1 - expit(4 - people.happiness) ** (people.age - 17).clip(lower=0)
    cells = [people.age // 6, people.happiness > 0]
    assert (people.married - chance).groupby(cells).mean().abs().max() < 0.02

"""Effects and checks by group: what is drawn is what the model says."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import instan
from instan.views.plots.outcomes import groups_of

pytestmark = pytest.mark.filterwarnings("ignore:Do not trust", "ignore:.*cannot be trusted")

RANDOM, N = np.random.default_rng(5), 60
X, W, G = RANDOM.normal(size=N), RANDOM.normal(size=N), np.arange(N) // 20
FRAME = pd.DataFrame({"x": X, "w": W, "t": np.arange(N) % 2, "g": np.array(["a", "b", "$c$"])[G]})
FRAME["y"] = X * W + G + RANDOM.normal(size=N)
FRAME["r"] = np.digitize(X + RANDOM.logistic(size=N), [-1, 0.5]) + 1
QUICK = {"seed": 1, "chains": 2}


@functools.cache
def line():
    lines = """y ~ dnorm(a[g] + b * x * w + c * t, s),
        a[g] ~ dnorm(0, 3), c(b, c) ~ dnorm(0, 3), s ~ dexp(1)"""
    return instan.quap(lines, FRAME, seed=1)


@functools.cache
def ordinal():
    code = """data { int N; vector[N] x, t; array[N] int r; }
    parameters { real b, c; ordered[2] cuts; }
    model { cuts ~ normal(0, 2); r ~ ordered_logistic(b * x + c * t, cuts); }"""
    return instan.Model(code=code).sample(FRAME, iter_sampling=300, **QUICK)


def titles(figure):
    return [ax.get_title("left") for ax in figure.axes]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_a_second_predictor_takes_the_colours_and_a_third_the_panels():
    fit, figure = line(), instan.effectplot(line(), "x:w", facet="t", at={"g": "b"})
    assert titles(figure) == ["t = 0", "t = 1"] and len(legend(figure)) == 4
    x, y = figure.axes[1].lines[2].get_data()
    draws = (fit["a[b]"] + fit["c"])[:, None] + np.outer(fit["b"], x) * (W.mean() + W.std(ddof=1))
    np.testing.assert_allclose(y, np.median(draws, axis=0))
    edge = figure.axes[1].collections[2].get_paths()[0].vertices[:, 1]
    assert edge.max() == pytest.approx(np.quantile(draws, 0.975, axis=0).max())


def test_each_predictor_has_a_panel_by_default():
    axes = instan.effectplot(line()).axes
    assert sorted(ax.get_xlabel() for ax in axes) == ["g", "t", "w", "x"]
    [ax] = instan.effectplot(line(), "g", "t").axes
    assert [text.get_text() for text in ax.get_xticklabels()] == [r"\$c\$", "a", "b"]
    assert ax.lines[0].get_ydata()[1] == pytest.approx(
        np.median(line()["a[a]"] + line()["b"] * X.mean() * W.mean())
    )


def test_points_go_to_their_own_panel():
    figure = instan.effectplot(line(), "x", facet="g", points=True, predictions=True)
    np.testing.assert_allclose(figure.axes[1].lines[1].get_ydata(), FRAME["y"][G == 0])
    assert legend(figure) == ["predictions: 95%", "mean: 95%", "data"]


def test_categories_take_the_colours_unless_they_are_scored():
    fit, figure = ordinal(), instan.effectplot(ordinal(), "x", "t")
    assert titles(figure) == ["t = 0", "t = 1"]
    assert legend(figure)[1:] == ["r = 1", "r = 2", "r = 3"]
    x, y = figure.axes[0].lines[0].get_data()
    below = expit(fit["cuts"][:, None] - np.outer(fit["b"], x)[..., None])
    np.testing.assert_allclose(y, np.median(below[..., 0], axis=0))
    [ax] = instan.effectplot(fit, "x", scores=True).axes
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.median(3 - below.sum(axis=2), axis=0))


def test_a_binomial_is_shown_as_a_proportion():
    code = """data { int N; vector[N] x; array[N] int n, k; } parameters { real b; }
    model { k ~ binomial_logit(n, b * x); }"""
    n = np.arange(N) % 7 + 3
    fit = instan.Model(code=code).sample({"x": X, "n": n, "k": RANDOM.binomial(n, expit(X))})
    [ax] = instan.effectplot(fit).axes
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, np.median(expit(np.outer(fit["b"], x)), axis=0))


def test_a_table_of_effects_is_a_forest():
    table = instan.comparisons(line(), "g", by=True)
    [ax] = instan.plot(table).axes
    np.testing.assert_allclose(ax.lines[0].get_xdata(), table["estimate"])
    assert ax.get_yticklabels()[0].get_text() == r"a - \$c\$"


def test_checks_go_by_group():
    figure = instan.ppcplot(line(), by="g", stat=np.max)
    assert titles(figure) == [r"g = \$c\$", "a", "b"]
    assert figure.axes[1].lines[-1].get_xdata()[0] == FRAME["y"][G == 0].max()
    high = instan.ppcplot(ordinal(), by=pd.Series(X > 0, name="high")).axes[1]
    assert high.get_title("left") == "high = True"
    assert [bar.get_height() for bar in high.patches] == list(np.bincount(FRAME["r"][X > 0])[1:])
    assert len(instan.ppcplot(line(), by=np.arange(N) % 30, n=2).axes) == 24


def test_each_group_has_its_survival_curve():
    code = """data { int N; vector[N] y, t; array[N] int cut; } parameters { real a, b; }
    model { for (n in 1:N) {
      if (cut[n] == 1) target += exponential_lccdf(y[n] | exp(a + b * t[n]));
      else if (cut[n] == -1) target += exponential_lcdf(y[n] | exp(a + b * t[n]));
      else y[n] ~ exponential(exp(a + b * t[n]));
    } }"""
    life, end = RANDOM.exponential(size=(2, N))
    data = {"y": np.minimum(life, end), "cut": (end < life).astype(int), "t": FRAME["t"]}
    fit = instan.Model(code=code).sample(data, iter_sampling=100, **QUICK)
    x, y = instan.ppcplot(fit, by="t", n=5).axes[1].lines[-1].get_data()
    seen = stats.CensoredData.right_censored(data["y"][1::2], data["cut"][1::2])
    np.testing.assert_allclose(y[1:], stats.ecdf(seen).sf.evaluate(x[1:]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: instan.effectplot(line(), "z"), "no column z"),
        (lambda: instan.effectplot(line(), "x", "x"), "different columns"),
        (lambda: instan.effectplot(line(), "x", at={"w": [0, 1]}), 'by="w"'),
        (lambda: instan.effectplot(line(), "x", "w", at={"w": range(30)}), "30 curves"),
        (lambda: instan.effectplot(ordinal(), "x", points=True), "scores=True"),
        (lambda: instan.ppcplot(line(), by="h"), "no column h"),
        (lambda: instan.ppcplot(line(), by=[1, 2]), "60 values"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(call, message):
    with pytest.raises((ValueError, instan.InstanError), match=message):
        call()


def test_labels_for_a_check_follow_the_rows_of_a_regression():
    frame = FRAME.assign(x=FRAME["x"].mask(FRAME.index < 5))
    fit = instan.brm("y ~ x", frame, **QUICK)
    places = groups_of(fit, "y", frame["g"], N - 5)
    assert sorted(map(len, places.values())) == [15, 20, 20]
    with pytest.warns(instan.InstanWarning, match="by is that of the rows in another order"):
        instan.ppcplot(fit, by=frame["t"].sort_values())


def test_trials_that_also_predict_stay_whole():
    frame = FRAME.assign(n=3 + np.arange(N) % 9)
    fit = instan.brm("r | trials(n) ~ n", frame, "binomial", **QUICK)
    n, shown = instan.effectplot(fit, "n").axes[0].lines[0].get_data()
    np.testing.assert_array_equal(n, np.arange(3, 12))
    wanted = expit(fit["b_Intercept"][:, None] + fit["b_n"][:, None] * n)
    np.testing.assert_allclose(shown, np.median(wanted, axis=0))


@pytest.mark.parametrize("language", ["brm", "stan"])
def test_survival_curves_count_a_row_from_its_entry(language):
    random = np.random.default_rng(1)
    entry = random.uniform(0, 3, 600)
    life = random.exponential(size=600)
    data = {"y": entry + np.minimum(life, 0.4), "cut": (life > 0.4) * 1, "entry": entry}
    code = """data { int N; vector[N] y, entry; array[N] int cut; } parameters { real<lower=0> r; }
    model { for (n in 1:N) {
      if (cut[n]) target += exponential_lccdf(y[n] | r); else y[n] ~ exponential(r);
      target += -exponential_lccdf(entry[n] | r);
    } }"""
    if language == "brm":
        fit = instan.brm("y | cens(cut) + trunc(lb = entry) ~ 1", data, "exponential", seed=1)
    else:
        fit = instan.Model(code=code).sample(data, seed=1)
    *copies, own = (np.interp(1, *line.get_data()) for line in instan.ppcplot(fit).axes[0].lines)
    y = data["y"]
    at_risk = [((entry <= t) & (y >= t)).sum() for t in y[(life <= 0.4) & (y <= 1)]]
    assert own == pytest.approx(np.prod(1 - 1 / np.array(at_risk)), abs=0.01)
    assert np.mean(copies) == pytest.approx(np.exp(-1), abs=0.05)

"""Digits, expressions and exported tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from instan import PI, Fit, InstanError, InstanWarning, coeftab, dens, histplot, precis
from instan.files.layout import Layout, side_by_side
from instan.results.display.digits import decimals_of, rounded
from instan.results.display.frames import Table
from instan.results.method import Method
from instan.statistics.convergence import summarize
from instan.views.plots import canvas


def draws_of(labels=None, **arrays):
    variables = side_by_side((name, "parameters", x.shape[2:], float) for name, x in arrays.items())
    values = np.dstack([array.reshape(4, 1000, -1) for array in arrays.values()])
    return Fit(Layout(variables, labels), Method(), (values, []))


rng = np.random.default_rng(0)
a, mu, m = (rng.normal(size=(4, 1000, *shape)) for shape in [(), (3,), (2, 3)])
DRAWS = draws_of({"mu": (["New York", "b", "c"],)}, a=a, mu=mu, m=m, **{"lambda": np.exp(a)})
a, mu, m = DRAWS["a"], DRAWS["mu"], DRAWS["m"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mu[2] - mu[1]", mu[:, 1] - mu[:, 0]),
        ("mu[New York] + mu[c]", mu[:, 0] + mu[:, 2]),
        ("mu['New York'] + mu[ \"c\" ]", mu[:, 0] + mu[:, 2]),
        ("log(lambda) + 1 / 2", a + 0.5),
        ("lgamma(lambda)", special.gammaln(np.exp(a))),
        ("pi() * a", np.pi * a),
        ("erf(m)", special.erf(m)),
        ("log_sum_exp(mu) + inv(lambda)", special.logsumexp(mu, axis=1) + np.exp(-a)),
        ("softmax(mu)", special.softmax(mu, axis=1)),
        ("poisson_lpmf(2 | lambda)", 2 * a - np.exp(a) - np.log(2)),
        ("exponential_cdf(1 | a)", np.where(a > 0, -np.expm1(-a), np.nan)),
        ("-a^2 * 3", -(a**2) * 3),
        ("inv_logit(a + mu)", special.expit(a[:, None] + mu)),
        ("Phi(m[2, 2:3]) .* mu[:2]", special.ndtr(m[:, 1, 1:]) * mu[:, :2]),
        ("mean(m) - sd(mu)", m.mean(axis=(1, 2)) - mu.std(axis=1, ddof=1)),
        ("-1 < a <= 0.5 || !(mu[1] > 0)", ((a > -1) & (a <= 0.5)) | (mu[:, 0] <= 0)),
        ("(a > 0) > (mu[1] > 0)", (a > 0) & (mu[:, 0] <= 0)),
        ("floor(a) == floor(mu[1]) == 0", (np.floor(a) == 0) & (np.floor(mu[:, 0]) == 0)),
        ("a > 0 == mu[1] > 0", (a > 0) == (mu[:, 0] > 0)),
        ("!(a > 0) == 1 && floor(a) && 1", a <= 0),
        ("a > 0 ? a : max(mu)", np.where(a > 0, a, mu.max(axis=1))),
    ],
)
def test_expressions_are_worked_out_for_each_draw(text, expected):
    np.testing.assert_allclose(DRAWS[text], expected, atol=1e-12)


def test_a_frame_takes_cells_by_label_and_names_a_slip():
    np.testing.assert_array_equal(DRAWS.draws_pd(["mu[c]", "mu[1]"]), mu[:, [2, 0]])
    with pytest.raises(KeyError, match="Did you mean lambda"):
        DRAWS.draws_pd("lamda")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("mu[0] + 1", "from 1 to 3"),
        ("mu[1, 1] + 1", "too many indices"),
        ("mu * mu", "cell by cell"),
        ("mu + m", "sizes differ"),
        ("a ** 2", r"power is written `\^`"),
        ("a > 0 and a < 1", "&&"),
        ("floor(a) == 1 || 2", "`2` is not a test"),
        ("a && mu[1] > 0", "`a` is not a test"),
        ("!a > 0", r"write `!\(a > 0\)`"),
        ("!floor(a) == 2", r"write `!\(floor\(a\) == 2\)`"),
        ("a > mean(a)", "`a` is a single number"),
        ("sd(mu[1])", "over the draws"),
        ("log(a, 2)", "log.* argument"),
        ("lgama(a)", "lgamma"),
        ("dot_product(mu, mu[:2])", "sizes must match"),
        ("normal_rng(a, 1)", "generated quantities"),
        ("mu[d] + 1", "no label d. It has 'New York'"),
        ("__import__('os')", "Cannot read"),
        ("#include secret", "Cannot read"),
        ("(" * 5000 + "a", "Cannot read"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_expression_gets_a_message(text, words):
    with pytest.raises(InstanError, match=words):
        DRAWS.evaluate(text)


def test_a_summary_takes_expressions_and_any_interval():
    table = DRAWS.summary(["mu", "a - mu[2]", "exp(m[1])"], prob=0.89)
    assert list(table.index[[0, 3, 6]]) == ["mu[New York]", "a - mu[2]", "(exp(m[1]))[3]"]
    assert table.loc["a - mu[2]", "5.5%"] == pytest.approx(np.quantile(a - mu[:, 1], 0.055))


def test_a_probability_comes_with_its_error():
    found = DRAWS.probability("a < -1")
    assert found == np.mean(a < -1) and str(found) == f"P(a < -1) = {found:.2f} (MCSE 0.006)"
    assert found.mcse == pytest.approx(np.sqrt(0.16 * 0.84 / 4000), rel=0.15)
    assert "none of 4,000" in str(DRAWS.probability("a > 9"))
    for event, words in (("a + 1", "not one test"), ("log(a) > 0", "NaN in")):
        with pytest.raises(InstanError, match=words):
            DRAWS.probability(event)


def test_the_error_of_a_quantile_matches_arviz():
    from arviz_stats.base import array_stats

    draws = stats.lognorm.rvs(1, size=(4, 1000, 20), random_state=1)
    for p, ours in zip((0.05, 0.5, 0.95), summarize(draws).quantile_mcse, strict=True):
        theirs = array_stats.mcse(draws, chain_axis=0, draw_axis=1, method="quantile", prob=p)
        np.testing.assert_allclose(ours, theirs, rtol=0.1)


def test_each_quantile_has_the_digits_of_its_own_error():
    skewed = draws_of(x=np.exp(1.2 * a).reshape(4, 1000))
    shown = skewed.summary().shown().loc["x"]
    assert [len(shown[name].partition(".")[2]) for name in ("5%", "50%", "95%")] == [2, 1, 0]
    assert str(skewed).splitlines()[3].split()[4:8] == list(shown[["5%", "50%", "95%", "R_hat"]])


@pytest.mark.parametrize("digits", ["honest", "strict"])
def test_rounding_keeps_a_rows_numbers_in_order(digits):
    # Between two modes the median is far less certain than the tails.
    rng = np.random.default_rng(1)
    modes = rng.choice([-1, 1], (4, 10, 300)).repeat(100, axis=1) + rng.normal(
        0, 0.01, (4, 1000, 300)
    )
    draws = draws_of(x=(rng.uniform(-9, 9, 300) + 0.2 * modes) * 10.0 ** rng.integers(-9, 9, 300))
    table = draws.summary(digits=digits)[["Mean", "5%", "50%", "95%"]]
    printed = [line.split() for line in draws.format(None, digits).splitlines()[3:303]]
    exact = table.to_numpy()
    for shown in (table.shown().to_numpy(float), np.array(printed)[:, [1, 4, 5, 6]].astype(float)):
        swaps = (exact[:, :, None] < exact[:, None]) & (shown[:, :, None] > shown[:, None])
        assert not swaps.any()


def test_a_median_gets_the_digits_that_keep_it_between_its_neighbours():
    found = summarize(a.reshape(4, 1000, 1))._replace(
        mean=np.array([0.5]),
        quantiles=np.array([[0.33], [0.49], [0.68]]),
        quantile_mcse=np.array([[0.002], [0.15], [0.002]]),
    )
    shown = map(rounded, found.quantiles[:, 0], decimals_of(found).quantiles[:, 0])
    assert list(shown) == ["0.33", "0.5", "0.68"]


@pytest.mark.parametrize("steps", [2, 20])
def test_a_constant_prints_without_the_noise_of_arithmetic(steps):
    draws = draws_of(x=1 + 2.2e-16 * rng.integers(-steps, steps, (4, 1000)))
    assert list(draws.summary().shown().iloc[0, :6]) == ["1", "0", "0", "1", "1", "1"]
    assert str(draws).splitlines()[3].split() == ["x", "1", "constant"]
    assert list(coeftab(draws, se=True).shown()["draws"][:2]) == ["1", "0"]
    assert precis({"x": draws["x"]}).loc["x", "histogram"] == "█"
    for plot in (histplot, dens):
        with canvas.detached():
            [ax] = plot(draws).axes
        assert not ax.patches and {*np.concatenate([x.get_xdata() for x in ax.lines])} == {1}


@pytest.mark.parametrize(("digits", "mean"), [("honest", "133"), ("strict", "130"), (2, "132.60")])
def test_strict_digits_reach_left_of_the_point(digits, mean):
    draws = draws_of(x=132.6 + 110 * (a - a.mean()).reshape(4, 1000))
    assert draws.summary(digits=digits).shown().loc["x", "Mean"] == mean
    assert draws.format(digits=digits).splitlines()[3].split()[1] == mean
    assert draws.summary(digits=digits).loc["x", "Mean"] == pytest.approx(132.6)


@pytest.fixture
def table():
    frame = pd.DataFrame({"5%": [-1.234, 56.78], "n": [1, 2]}, ["a_b[1]", "<b>|\\x & $y"])
    return Table.of(frame, {"5%": [2, 0]}, ["*A* <note>"])


def test_rounding_follows_selection_but_not_arithmetic(table):
    assert list(table[::-1].shown()["5%"]) == ["57", "-1.23"]
    assert list((table / 1000).shown()["5%"]) == ["-0.001234", "0.05678"]
    assert str(pickle.loads(pickle.dumps(table))) == str(table)


def test_exports_are_rounded_and_keep_text_as_text(table, tmp_path):
    assert table.to_markdown().splitlines()[2:] == [
        r"| a_b[1]            | -1.23 |    1 |",
        r"| \<b\>\|\\x \& \$y |    57 |    2 |",
        "",
        r"\*A\* \<note\>",
    ]
    table.to_latex(tmp_path / "table.tex")
    latex = (tmp_path / "table.tex").read_text()
    assert r" & 5\% & n \\" in latex and r"a\_b{[}1{]} & $-1.23$ & 1 \\" in latex
    assert r"\textbackslash{}x \& \$y & 57" in latex
    html = table._repr_html_()
    assert "<b>" not in html and "<note>" not in html and "<td>-1.23</td>" in html


def test_percentiles_go_with_names_and_are_not_probabilities():
    table = DRAWS.summary("a", percentiles=97.5)
    assert table.loc["a", "97.5%"] == pytest.approx(np.quantile(a, 0.975))
    assert DRAWS.summary((10, 90)).loc["a", "10%"] == pytest.approx(np.quantile(a, 0.1))
    with pytest.warns(InstanWarning, match="Did you mean 2.5, 97.5"):
        DRAWS.summary(percentiles=(0.025, 0.975))


def test_a_list_of_quantities_is_not_taken_for_draws_unseen():
    panels = histplot([a, a + 5]).axes
    assert [x.lines[0].get_xdata()[0] for x in panels] == pytest.approx(a.mean() + np.array([0, 5]))
    with pytest.raises(TypeError, match="second argument takes names"):
        dens(a, a + 5)
    with pytest.warns(InstanWarning, match="2 draws of 4,000 cells"):
        PI([a, a + 5])

"""Mistakes in a regression point at their place and say the fix. What instan lacks is named."""

import re
import warnings

import pandas as pd
import pytest
from support.regressions import FRAME, G, X

import instan
from instan.formulas.brm.families import LACKING

DATA = FRAME.assign(k=G, twice=2 * X, one="only")


def message(formula, family=None, prior=None):
    with pytest.raises((instan.ProgramError, instan.DataError)) as caught:
        instan.brm(formula, DATA, family, prior, empty=True)
    return str(caught.value)


def marked(text):
    """What the carets stand under."""
    lines = text.split("\n")
    [place] = [k for k, line in enumerate(lines) if line.strip(" |").startswith("^")]
    return "".join(a for a, b in zip(lines[place - 1], lines[place], strict=False) if b == "^")


@pytest.mark.parametrize(
    ("arguments", "place", "advice"),
    [
        (["y ~ x + twise"], "twise", "Did you mean `twice`?"),
        (["y ~ x + 1 | g"], "x + 1 | g", "needs brackets"),
        (["y ~ d$x"], "d$x", "name alone: `x`"),
        (["brm(y ~ x, subset(d, x > 0))"], "subset(d, x > 0)", "Prepare the data in Python"),
        (["brm(y ~ x, list(y = d$y, x = e$x))"], "e$x", "a second table"),
        (["y ~ body mass"], "mass", "`body mass`, with backticks"),
        (["y ~ C(h)"], "C(h)", "Write `factor(x)`"),
        (["y ~ np.log(w)"], "np.log(w)", "Write `log`"),
        (["y ~ poly(x, z, degree = 2)"], "z", "takes one column"),
        (["a <- brm(y ~ x)\nb <- brm(y ~ z)"], "brm(y ~ z)", "one call of `brm` at a time"),
        (["y ~ x\ny ~ z"], "y", "Expected an operator"),
        (["brm(y ~ x, d %>% head())"], "%>%", "Prepare the data in Python"),
        (["y ~ x - offset(z)"], "offset(z)", "only removes terms"),
        (["y ~ x^2"], "x^2", "write `I(x^2)`"),
        (["y ~ x + y"], "y", "cannot predict itself"),
        (["y ~ one"], "one", "'only' in every row"),
        (["y ~ log(x)"], "log(x)", "in row 2"),
        (["y ~ s(x):z"], "s(x)", "Write `by =` inside it"),
        (["y ~ mo(h)"], "h", "Pass an ordered Categorical"),
        (["y ~ mo(factor(h))"], "factor(h)", "Pass an ordered Categorical"),
        (["factor(h) ~ x", "cumulative"], "factor(h)", "labels in no order"),
        (["y ~ cs(x)"], "cs(x)", "ordinal family"),
        (["y ~ mi(x)"], "mi(x)", "`+ bf(x | mi() ~ 1)`"),
        (["y ~ ar(g)"], "g", "Name the series with `gr =`"),
        (["y ~ (1 | g) + (x | g)"], "x", "Write `0 +`"),
        (["bf(y ~ x, sigam ~ z)"], "sigam", "Did you mean `sigma`?"),
        (["bf(y ~ a * x, a ~ 1)"], "a", "add `nl = TRUE`"),
        (["h ~ x"], "h", "Use bernoulli, categorical"),
        (["y ~ x", "poisson"], "y", "whole numbers from 0"),
        (["k ~ x", "lognormal"], "k", "use a hurdle"),
        (["k ~ x", "cumulative"], "k", "Add 1 to it"),
        (["k ~ x", "binomial"], "k", "`k | trials(n)`"),
        (["k | trials(2) ~ x", "binomial"], "k", "more than its trials"),
        (["cbind(k, g) ~ x", "binomial"], "cbind(k, g)", "successes | trials(total)"),
        (["k ~ x", "poison"], "poison", "Did you mean `poisson`?"),
        (["k ~ x", "poisson(logit)"], "logit", "not available as a link of poisson"),
        (["y ~ x", None, "normal(0, 1)"], "normal(0, 1)", "`prior(normal(0, 1), class = b)`"),
        (["y ~ x", None, "prior(dnorm(0, 1))"], "dnorm(0, 1)", "Did you mean `normal`?"),
        (["y ~ x", None, "prior(normal(0, -1))"], "-1", "must be positive"),
        (["y ~ h", None, "prior(std_normal(), coef = h)"], "prior(std_normal(), coef = h)", "hb"),
    ],
)
def test_a_mistake(arguments, place, advice):
    text = message(*arguments)
    assert advice in text and marked(text) == place, text


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        *((["y ~ x", f"{name}()"], name) for name in LACKING),
        *(([f"y ~ {name}(x)"], name) for name in ("sar", "fcor", "cosy", "unstr", "te", "ti")),
        *(([f"y | {name}(k) ~ x"], name) for name in ("subset", "index", "dec", "vint", "vreal")),
        (["brm_multiple(y ~ x, imputed)"], "brm_multiple"),
        (["y ~ ar(cov = TRUE)"], "cov = TRUE"),
        (["y ~ s(x, fx = TRUE)"], "fx = TRUE"),
        (["bf(y ~ x, decomp = 'QR')"], "decomp"),
        (["brm(y ~ x, stanvars = v)"], "stanvars"),
        (["y ~ x", None, "prior(lasso())"], "lasso"),
        (["y ~ x", "mixture(sratio, sratio)"], "sratio"),
    ],
)
def test_what_is_lacking_is_refused_by_name(arguments, name):
    text = message(*arguments)
    assert f"`{name}`" in text.partition("instan does not have brms's")[2].split("\n")[0], text


def test_a_column_that_follows_from_others_brings_a_warning():
    with pytest.warns(instan.InstanWarning, match="twice is constant, or follows from the others"):
        instan.brm("y ~ x + twice", DATA, empty=True)


@pytest.mark.parametrize("cell", ["about 1.5", "(1.25)", "1,250.5", "#DIV/0!"])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ log(x)", "y ~ (0 + x | k)", "x ~ y"])
def test_a_stray_cell_among_numbers_is_named(cell, formula):
    dirty = DATA[:6].assign(x=["0.5", cell, "2", "3", "0.5", "2"], k=[1, 2] * 3)
    with pytest.raises(instan.DataError, match=re.escape(f"x[2] is the text '{cell}'")):
        instan.brm(formula, dirty, empty=True)
    with warnings.catch_warnings(action="error"):
        instan.brm("y ~ factor(x)", dirty, empty=True)


@pytest.mark.parametrize("cells", [list(map(str, X)), ["0", "1", "2", "3+"] * 6])
def test_text_that_may_be_levels_brings_a_warning(cells):
    with pytest.warns(instan.InstanWarning, match="is text, so each of its"):
        instan.brm("y ~ x", DATA.assign(x=cells), empty=True)


def test_an_argument_of_other_packages_is_not_passed_over():
    with pytest.raises(TypeError, match="no argument priors. Write prior="):
        instan.get_prior("y ~ x", DATA, priors="prior(normal(0, 1))")


def test_comparisons_do_not_chain():
    assert "Write `-1 < x & x < 1`" in message("y ~ I(-1 < x < 1)")
    instan.brm("y ~ I((x < 0) == (z < 0))", DATA, empty=True)


def test_periods_must_become_dates_or_labels():
    months = DATA.assign(month=pd.period_range("2020-01", periods=len(DATA), freq="M"))
    with pytest.raises(instan.DataError, match="month holds periods.*to_timestamp"):
        instan.brm("y ~ month", months, empty=True)

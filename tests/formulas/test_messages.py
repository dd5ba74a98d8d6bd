"""Faults are named in the formula's own words, on its own line."""

import numpy as np
import pytest

from instan import DataError, InstanWarning, ProgramError, SamplingError
from instan.rethinking import FormulaModel, quap, ulam

DATA = {"y": [1.0, 2.0, 4.0], "x": [0.5, 1.0, 2.5], "g": [1, 2, 2], "zero": [0, 1, 1]}
DATA |= {"holed": [1.0, np.nan, 2.0], "short": [1.0, 2.0], "town": ["Ur", "Kish", "Ur"]}
DATA |= {"X": np.ones((3, 2)), "height": [1.0, 2.0, 3.0], "serial": [5, 7, 10**9]}

# Each is the second line of a model, and the text that the carets are under comes next.
FAULTS = [
    ("a <- sapply(1:3, function(i) x[i])", "sapply", "general R code", ProgramError),
    ("a <- d$x", "$", "Put the column in `data`", ProgramError),
    ("a ~ gamma(3, 0.5)", "gamma(3, 0.5)", "`dgamma(shape, rate)` or `dgamma2", ProgramError),
    ("a ~ beta_binomial(3, 1, 1)", "beta_binomial(3, 1, 1)", "`dbetabinom(", ProgramError),
    ("a ~ dnrom(0, 1)", "dnrom(0, 1)", "Did you mean `dnorm`?", ProgramError),
    ("a ~ dnorm(0, sigma=1)", "dnorm(0, sigma=1)", "It is `dnorm(mean=0, sd=1)`", ProgramError),
    ("a ~ 1 + x", "1 + x", "Define a value with `<-`", ProgramError),
    ("a ~ dnorm(0, 1) b ~ dexp(1)", "b", "or a comma before", ProgramError),
    ("a ~ b + c * x", "b + c * x", "a regression reads", ProgramError),
    ("a <- y(2 + x)", "y(2 + x)", "A product needs its `*`", ProgramError),
    ("log(y) ~ dnorm(0, 1)", "log(y)", "Put the transformed column in `data`", ProgramError),
    ("sqrt(a) <- x", "sqrt(a)", "is not a link", ProgramError),
    ("vectr[2]: a ~ dnorm(0, 1)", "vectr", "Did you mean `vector`?", ProgramError),
    ("a <- lgo(x) + exp(x)", "lgo(x)", "is not a function", ProgramError),
    ("a <- exp(x, 2)", "exp(x, 2)", "does not take 2 arguments", ProgramError),
    ("a <- a + 1", "a", "depends on itself: a -> a", ProgramError),
    ("a <- X * x", "X * x", "The matrix product is `%*%`", ProgramError),
    ("a <- x[1, 2]", "x[1, 2]", "Too many subscripts", ProgramError),
    ("a <- x[0]", "0", "count from 1 to 3", ProgramError),
    ("a[2] ~ dnorm(0, 1)", "a[2]", "`a[1]` has no prior", ProgramError),
    ("a ~ dlkjcorr(2)", "a", "corr_matrix[3]: a", ProgramError),
    ("a ~ dunif(2, 1)", "a", "Nothing lies between its bounds, 2 and 1", ProgramError),
    ("a <- x - xbar", "xbar", "R would take from the workspace goes in `data`", DataError),
    ("a <- hieght", "hieght", "Did you mean `height`?", DataError),
    ("a ~ dpois(1)", "a", "needs a bound", ProgramError),
    ("a <- x + short", "short", "`short` has 2 elements, but `x` has 3", DataError),
    ("a <- short[zero]", "zero", "counts from 1, but zero[1] is 0", DataError),
    ("a <- y[x]", "x", "x[1] is 0.5", DataError),
    ("a <- short[y]", "y", "`short` has 2 elements, but y[3] is 4", DataError),
    ("a <- holed", "holed", "holed[2] is missing. Leave such rows out, or add a line", DataError),
    ("a <- 2 * town", "town", "holds labels, such as 'Kish'", DataError),
    ("a <- town == 'Ur.'", "'Ur.'", "Did you mean `Ur`?", DataError),
]


@pytest.mark.parametrize(("line", "marked", "words", "kind"), FAULTS, ids=[f[0] for f in FAULTS])
def test_fault(line, marked, words, kind):
    with pytest.raises(kind) as caught:
        FormulaModel(f"y ~ dnorm(a, 1),\n{line}", DATA)
    _, shown, carets, message = str(caught.value).split("\n", 3)
    assert shown == f"    2 | {line}"
    assert shown[carets.index("^") : len(carets)] == marked
    assert words in message


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ dnorm(a, 1), gq> a <- 1", "the model cannot see"),
        ("y ~ dnorm(a, 1), transdata> a <- b, b ~ dexp(1)", "is for data alone"),
        ("y ~ dnorm(a, 1), a <- 1, a <- 2", "defined on line 2 already"),
        ("holed ~ dpois(a), a ~ dexp(1)", "`holed_impute` needs a bound"),
        ("town ~ dordlogit(0, c), c ~ dnorm(0, 1)", "Give them an order"),
        ("hieght ~ dnorm(a, 1), a ~ dnorm(0, 1)", "Did you mean `height`"),
        ("w ~ dnorm(a * x, 1), a ~ dnorm(0, 1)", "`w` is not in the data"),
        ("y ~ dnorm(a[serial] - a[1], 1), a[serial] ~ dnorm(0, 1)", "but has 3 groups"),
        ("y ~ dnorm(a, s", "the text ends"),
        ("# nothing", "has no lines"),
    ],
)
def test_fault_of_a_whole_model(formula, words):
    with pytest.raises((DataError, ProgramError), match=words):
        FormulaModel(formula, DATA)


def test_a_model_that_misses_its_outcome_says_so():
    with pytest.warns(InstanWarning, match="`w` is not in the data, so these are draws from the"):
        FormulaModel("w ~ dnorm(a, 1), a ~ dnorm(0, 1)", DATA)


def test_a_parameter_that_the_data_shadow_is_pointed_out():
    with pytest.warns(InstanWarning, match="`x` is in the data, so it is no parameter"):
        FormulaModel("y ~ dnorm(x, s), x ~ dnorm(0, 1), s ~ dexp(1)", DATA)


def test_all_unknown_names_are_reported_together():
    with pytest.raises(DataError, match="(?s)`m` is not.*`s` is not"):
        FormulaModel("y ~ dnorm(m, s)", DATA)


def test_swapped_arguments_are_blamed_where_they_stand():
    with pytest.raises(ProgramError, match="(?s)at line 1.*whole number belongs here, and `p`"):
        FormulaModel("zero ~ dbinom(p, g), logit(p) <- a, a ~ dnorm(0, 1)", DATA)


def test_a_second_prior_brings_a_warning():
    with pytest.warns(InstanWarning, match="`a` has a prior on line 2 already"):
        FormulaModel("y ~ dnorm(a, 1), a ~ dnorm(0, 1), a ~ dexp(1)", DATA)


def test_constraints_name_parameters():
    with pytest.raises(ProgramError, match="`sgima` is not a parameter. Did you mean `sigma`"):
        FormulaModel("sigma ~ dnorm(0, 1)", constraints={"sgima": "lower=0"})
    with pytest.raises(ProgramError, match='should read like "lower=0"'):
        FormulaModel("sigma ~ dnorm(0, 1)", constraints={"sigma": "> 0"})


@pytest.mark.parametrize("fit", [ulam, quap])
def test_checks_of_the_data_quote_the_formula(fit):
    with pytest.raises(DataError, match=r"(?s)Line 2: .*\n    2 \| y ~ dbern\(p\)"):
        fit("p ~ dunif(0, 1), y ~ dbern(p)", DATA)


@pytest.mark.parametrize("line", ["y ~ dnorm(0, -s)", "y ~ dunif(-s, 0)", "y ~ custom(log(0) * s)"])
def test_a_run_that_cannot_start_quotes_the_formula(line):
    with pytest.raises(SamplingError) as caught:
        ulam(f"s ~ dexp(1), {line}", DATA, seed=1)
    assert str(caught.value).count(f"    2 | {line}") == 1
    assert "[i]" not in str(caught.value)


def test_verdicts_count_the_formulas_lines():
    fit = ulam("y ~ dnorm(a, 1), a ~ dnorm(2, 1), gq> r <- normal_rng(0, a - 2)", DATA, seed=1)
    assert "Line 3: " in str(fit.verdict)

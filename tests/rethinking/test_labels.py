"""Labels that could be mistaken for positions, or for one another."""

import numpy as np
import pandas as pd
import pytest

from instan import DataError, InstanError, InstanWarning
from instan.rethinking import FormulaModel, link, precis, ulam

site = np.repeat([2, 3, 4], 5)
DATA = {"site": pd.Categorical(site), "y": 10.0 * site, "g": list("abd") * 5}
LINE = "y ~ dnorm(a[site], 0.1), a[site] ~ dnorm(0, 100)"


@pytest.fixture(scope="module")
def fit():
    return ulam(f"{LINE}, gq> gap <- a[4] - a[2]", DATA, seed=1)


def test_a_number_is_a_label_where_the_labels_are_numbers(fit):
    texts = ["a[2]", "a[ 3 ]", "a[3] - a[2]", "a[ 3] - a[1 + 1]", "sum(a[2:3])", "gap"]
    assert [round(fit[text].mean()) for text in texts] == [20, 30, 10, 10, 50, 20]
    assert list(fit.summary(["2 * a"]).index) == ["(2 * a)[2]", "(2 * a)[3]", "(2 * a)[4]"]
    with pytest.raises(KeyError, match="2, 3, 4"):
        fit["a[1]"]
    for text in ("a[2] - a[1]", "sum(a[1:2])", "(2 * a)[2]"):
        with pytest.raises(InstanError, match="label"):
            fit.evaluate(text)
    with pytest.raises(DataError, match="2, 3, 4"):
        FormulaModel(f"{LINE}, gq> gap <- a[2] - a[1]", DATA)


def test_only_varying_effects_predict_a_new_label():
    def predicted(lines, label):
        model = FormulaModel(f"y ~ dnorm(mu, 1), s ~ dexp(1), {lines}", DATA)
        return link(model, {"g": [label]}, post={"a": [[1, 2, 3]], "s": [1e-9]})

    fixed = "mu <- a[g] + s, a[g] ~ dnorm(0, 1)"
    with pytest.raises(DataError, match="'e', which was not fitted"):
        predicted(fixed, "e")
    with pytest.warns(InstanWarning, match="case"), pytest.raises(DataError, match="mean `d`"):
        predicted(fixed, "D ")
    assert abs(predicted("mu <- a[g], a[g] ~ dnorm(0, s)", "e")) < 1e-6
    assert abs(predicted("mu <- a[g] * s, a[g] ~ dnorm(0, 1)", "e")) < 1e-6


def test_a_comparison_warns_of_a_label_that_it_nearly_matches():
    formula = 'y ~ dnorm(mu, 1), mu <- b * (g == "d"), b ~ dnorm(0, 1)'
    with pytest.warns(InstanWarning, match="'D'"):
        link(FormulaModel(formula, DATA), {"g": ["D"]}, post={"b": [1]})
    with pytest.warns(InstanWarning, match="'D'"):
        FormulaModel(formula, DATA | {"g": list("aDd") * 5})


def test_precis_takes_a_cell(fit):
    assert precis(fit, pars=["a[3]", "gap"])["mean"].round().to_dict() == {"a[3]": 30, "gap": 20}
    with pytest.raises(DataError, match="2, 3, 4"):
        precis(fit, pars="a[1]")

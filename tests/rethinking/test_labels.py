"""Labels that could be mistaken for positions, or for one another."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from instan import (
    CheckError,
    DataError,
    InstanError,
    InstanWarning,
    Model,
    coerce_index,
    ensemble,
    kfold,
    read_table,
)
from instan.formulas.ulam.translation import Formulas, check
from instan.rethinking import FormulaModel, extract_samples, link, precis, quap, ulam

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
        return link(model, {"g": [label]}, post={"a": [[1, 2, 3]], "s": [1e-9]}, new_groups=True)

    fixed = "mu <- a[g] + s, a[g] ~ dnorm(0, 1)"
    with pytest.raises(CheckError, match="no value for a new group"):
        predicted(fixed, "e")
    with pytest.warns(InstanWarning, match="case"), pytest.raises(CheckError):
        predicted(fixed, "D ")
    assert abs(predicted("mu <- a[g], a[g] ~ dnorm(0, s)", "e")) < 1e-6
    assert abs(predicted("mu <- a[g] * s, a[g] ~ dnorm(0, 1)", "e")) < 1e-6


def test_a_comparison_warns_of_a_label_that_it_nearly_matches():
    formula = 'y ~ dnorm(mu, 1), mu <- b * (g == "d"), b ~ dnorm(0, 1)'
    with pytest.warns(InstanWarning, match="'D'"), pytest.raises(DataError, match="mean `d`"):
        link(FormulaModel(formula, DATA), {"g": ["D"]}, post={"b": [1]})
    with pytest.warns(InstanWarning, match="'D'"):
        FormulaModel(formula, DATA | {"g": list("aDd") * 5})


def test_precis_takes_a_cell(fit):
    assert precis(fit, pars=["a[3]", "gap"])["mean"].round().to_dict() == {"a[3]": 30, "gap": 20}
    with pytest.raises(DataError, match="2, 3, 4"):
        precis(fit, pars="a[1]")


NFC, NFD = "caf\u00e9", "cafe\u0301"
TYPED = [NFC, NFD, f" {NFC}\u00a0", "tea", "tea ", "\ufefftea\t"]
Y = [1, 2, 3, 11, 12, 13]
MEANS = "y ~ dnorm(mu, 0.01), mu <- a[g], a[g] ~ dnorm(0, 100)"


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.Categorical, pl.Series, "csv"])
def test_labels_that_are_the_same_text_are_one_group(kind, tmp_path):
    if kind == "csv":
        pd.DataFrame({"g": TYPED, "y": Y}).to_csv(data := tmp_path / "d.csv", index=False)
        assert set(read_table(data)["g"]) == {NFC, "tea"}
    else:
        data = {"g": kind(TYPED), "y": Y}
    with warnings.catch_warnings(action="error"):
        assert quap(MEANS, data).coef.round(2).to_dict() == {f"a[{NFC}]": 2, "a[tea]": 12}


def test_any_spelling_finds_its_group():
    fit = ulam(f'{MEANS}, gq> hit <- g == " {NFD}"', {"g": TYPED, "y": Y}, seed=1)
    assert link(fit, {"g": TYPED}).mean(axis=0).round().tolist() == [2] * 3 + [12] * 3
    texts = [f"a[{NFD}]", "a[ tea ]", f"a[' tea'] - a[{NFD} ]", "sum(hit)"]
    assert [round(fit[text].mean()) for text in texts] == [2, 12, 10, 3]
    assert list(precis(fit, pars=f"a[{NFD}]").index) == [f"a[{NFC}]"]
    assert list(coerce_index(TYPED)) == [1] * 3 + [2] * 3
    assert "of 2 groups" in str(kfold(fit, groups=TYPED, seed=1))


def test_labels_that_may_be_meant_stay_apart_and_are_named():
    g = ["control", "CONTROL", "control.", "AA", "Aa", "b"]
    words = "'Aa' and 'AA'; 'control' and 'CONTROL' and 'control.'. They count as different"
    with pytest.warns(InstanWarning, match=words):
        assert len(quap(MEANS, {"g": g, "y": Y}).coef) == 6
    with pytest.warns(InstanWarning, match=words):
        assert coerce_index(g).max() == 6
    assert [each.severity for each in check(MEANS, {"g": g, "y": Y})] == ["warning"]


def test_a_saved_model_keeps_the_groups_that_it_was_fitted_with():
    record = FormulaModel(MEANS, {"g": ["a", "b", "c"], "y": [1, 2, 3]}).formulas.record()
    record["columns"]["g"]["labels"] = ["a", "a ", NFD]
    found = link(
        FormulaModel.of(Formulas.restored(record)), {"g": [NFC, "a"]}, post={"a": [[1, 2, 3]]}
    )
    assert found.tolist() == [[3, 1]]


def test_draws_keep_their_labels_in_frames_and_copies():
    line = "y ~ dnorm(mu, 0.1), mu <- a[g] + b, a[g] ~ dnorm(0, 100), b ~ dnorm(0, 0.01)"
    ours, other = (
        quap(line, {"y": [10, 20, 30], "g": pd.Categorical(list("pqr"), list(order))})
        for order in ("pqr", "rpq")
    )
    post, frame = extract_samples(other, 100), other.draws_pd()
    renamed = frame.rename(columns={"a[1]": "a[r]", "a[2]": "a[p]", "a[3]": "a[q]"})
    frames = frame, frame.head(50), other.draws_pd(["a", "b"]), frame.mean(), renamed
    copies = post.copy(), post | {"b": 0 * post.b}, {"b": post.b} | post
    mixed = [extract_samples(ours, 100) | extract_samples(other, 100, x) for x in "ab"]
    for given in (*frames, *copies, *mixed):
        np.testing.assert_allclose(link(ours, post=given).mean(0), [10, 20, 30], atol=0.1)


def test_data_in_an_expression_are_named_as_such(fit):
    with pytest.raises(InstanError, match=r"^The fit has no y: that is data") as caught:
        fit.probability("gap > max(y)")
    assert isinstance(caught.value, KeyError)
    with pytest.raises(TypeError, match="as text"):
        fit.probability(fit["gap"] > 0)


def test_an_ensemble_gives_its_parts_as_attributes(fit):
    found = ensemble([fit, fit], weights=[1, 1], seed=1)
    np.testing.assert_allclose(found.sim.mean(0), DATA["y"], atol=0.1)


def test_slips_with_pandas_get_their_remedy(tmp_path):
    frame = pd.DataFrame({"g": [1, 2], "y": [1.5, 2.5]})
    frame.to_json(tmp_path / "columns.json")
    frame.to_json(tmp_path / "records.json", orient="records")
    months = pd.period_range("2020-01", periods=2, freq="M")
    program = Model(code="data { array[2] int g; vector[2] y; }")
    for data, words in (
        (frame.set_index("g"), "g is the frame's index.*reset_index"),
        (tmp_path / "columns.json", "read_json"),
        (tmp_path / "records.json", "read_json"),
        (frame.assign(g=months), r"g\[1\] is Period\('2020-01', 'M'\).*astype"),
    ):
        with pytest.raises(DataError, match=words):
            quap("y ~ dnorm(a[g], 1), a[g] ~ dnorm(0, 1)", data)
        with pytest.raises(DataError, match=words):
            program.bind(data)

import numpy as np
import pandas as pd
import polars as pl
import pytest

from instan import DataError, InstanWarning
from instan.rethinking import FormulaModel, extract_samples, link, precis, quap, ulam

GROUPS = "y ~ dnorm(mu, 0.1), mu <- a[g], a[g] ~ dnorm(0, 1000)"


def estimates(data, formula=GROUPS):
    return quap(formula, data).coef.round(2).to_dict()


def test_labels_that_are_numbers_go_by_value():
    labels = [str(k) for k in range(12, 0, -1)]
    fit = quap(GROUPS, {"g": labels, "y": [10 * int(k) for k in labels]})
    assert fit.coef.round().to_dict() == {f"a[{k}]": 10 * k for k in range(1, 13)}
    assert list(fit.coef.index[:3]) == ["a[1]", "a[2]", "a[3]"]


@pytest.mark.parametrize(
    ("g", "order"),
    [
        (["low", "High", "mid"], ["High", "low", "mid"]),
        (np.array(["low", "High", "mid"]), ["High", "low", "mid"]),
        (pd.Series(["low", "High", "mid"], [9, 4, 7]), ["High", "low", "mid"]),
        (pl.Series(["low", "High", "mid"], dtype=pl.Categorical), ["High", "low", "mid"]),
        (pd.Categorical(["low", "High", "mid"], ["low", "mid", "High"]), ["low", "mid", "High"]),
        (
            pl.Series(["low", "High", "mid"], dtype=pl.Enum(["mid", "low", "High"])),
            ["mid", "low", "High"],
        ),
    ],
)
def test_labels_reach_the_table_in_their_order(g, order):
    found = estimates({"g": g, "y": [1, 3, 2]})
    assert list(found) == [f"a[{label}]" for label in order]
    assert found == {"a[low]": 1, "a[mid]": 2, "a[High]": 3}


def test_frames_and_files_serve_and_unused_columns_are_ignored(tmp_path):
    columns = {"g": ["b", "a"], "y": [1.5, 2.5], "note": ["ok", None], "mu": [None, 1.0]}
    (tmp_path / "d.csv").write_text("g;y;note\nb;1,5;ok\na;2,5;\n")
    for data in (pd.DataFrame(columns), pl.DataFrame(columns), tmp_path / "d.csv"):
        assert estimates(data) == {"a[a]": 2.5, "a[b]": 1.5}


@pytest.mark.parametrize(
    "g",
    [
        ["a", None],
        ["a", np.nan],
        pd.Categorical(["a", None]),
        pd.array([1, pd.NA], "Int64"),
        pl.Series([1, None]),
        np.ma.array([1, 1], mask=[0, 1]),
    ],
)
def test_a_missing_index_is_named(g):
    with pytest.raises(DataError, match=r"g\[2\] is missing"):
        FormulaModel(GROUPS, {"g": g, "y": [1, 2]})


def test_columns_that_index_one_thing_share_their_labels():
    formula = "y ~ dnorm(a[home] + 2 * a[away], 0.01), a[home] ~ dnorm(0, 100)"
    games = {"home": ["A", "B", "B"], "away": ["B", "C", "B"], "y": [5, 8, 6]}
    assert estimates(games, formula) == {"a[A]": 1, "a[B]": 2, "a[C]": 3}
    with pytest.raises(DataError, match="Give both as labels"):
        FormulaModel(formula, games | {"away": [1, 2, 1]})


def test_new_data_are_matched_by_label():
    fit = quap(GROUPS, {"g": pd.Categorical([30, 10], [30, 10]), "y": [3, 1]})
    np.testing.assert_allclose(link(fit, {"g": [10, 30, 10]}).mean(0), [1, 3, 1], atol=0.02)
    fit = quap(GROUPS, {"g": ["x", "y"], "y": [3, 1]})
    np.testing.assert_allclose(link(fit, {"g": pd.Categorical(["y"])}).mean(0), 1, atol=0.02)
    with pytest.raises(DataError, match="Give the labels"):
        link(fit, {"g": 2})
    with pytest.raises(DataError, match="'a', which was not fitted"):
        link(fit, {"g": ["a", "x"]})


def test_labels_follow_into_matrices_derived_values_and_draws():
    formula = """y ~ dnorm(b[g] + v[g, h], 1), vector[2]: v[g] ~ dnorm(0, 1),
        transpars> b <<- 2 * z, z[g] ~ dnorm(0, 1), y | h == "v" ~ dnorm(z[1], 1)"""
    fit = ulam(formula, {"y": [1, 2], "g": ["p", "q"], "h": ["u", "v"]}, seed=1)
    rows = ["v[p,u]", "v[p,v]", "v[q,u]", "v[q,v]", "z[p]", "z[q]", "b[p]", "b[q]"]
    assert list(precis(fit, 3).index) == list(precis(extract_samples(fit), 3).index) == rows
    assert "v[q,u]" in str(fit)


def test_an_unused_category_keeps_its_place():
    with pytest.warns(InstanWarning, match="no rows in group mid"):
        found = estimates({"g": pd.Categorical(["a", "z"], ["a", "mid", "z"]), "y": [1, 2]})
    assert found == {"a[a]": 1, "a[mid]": 0, "a[z]": 2}


def test_a_column_of_one_value_is_a_single_number():
    formula = "y ~ dnorm(a + shift, 1), a ~ dnorm(0, 1000)"
    assert estimates({"y": [1, 3], "shift": [10]}, formula) == {"a": -8}


@pytest.mark.parametrize("y", [[[1], [1, 2]], np.array(["2020-01-01"], "M8[D]"), {"a": 1}, [1j]])
def test_what_is_no_column_is_named(y):
    with pytest.raises(DataError, match=r"\by\b"):
        FormulaModel(GROUPS, {"g": [1], "y": y})

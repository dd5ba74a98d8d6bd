import arviz_stats
import numpy as np
import pandas as pd
import pytest

from instan import DataError, InstanWarning, coef, extract_samples, quap, vcov
from instan.rethinking import (
    HPDI,
    PI,
    center,
    coerce_index,
    inv_logit,
    logit,
    normalize,
    precis,
    standardize,
    ulam,
    unstandardize,
)


@pytest.fixture(scope="module")
def fit():
    lines = "b ~ dnorm(3, 1), vector[2]: v ~ dnorm(c(10, 20), 1), corr_matrix[2]: R ~ dlkjcorr(2)"
    return ulam(f"{lines}, b2 ~ dnorm(0, 1)", seed=1)


def test_precis_of_a_fit(fit):
    table = precis(fit, 2, prob=0.5)
    assert list(table) == ["mean", "sd", "25%", "75%", "rhat", "ess_bulk"]
    draws = fit["v"][:, 1]
    by_chain = draws.reshape(4, -1)
    wanted = [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.25, 0.75])]
    wanted += [arviz_stats.rhat(by_chain), arviz_stats.ess(by_chain)]
    np.testing.assert_allclose(table.loc["v[2]"], wanted)
    assert f" {draws.mean():.2f} " in str(table)


def test_precis_answers_to_the_older_names(fit):
    table = precis(fit)
    assert table.n_eff.equals(table["ess_bulk"])
    assert table[["Rhat4"]].equals(table[["rhat"]])
    assert table.loc["b", "n_eff"] == table.loc["b", "ess_bulk"]


def test_precis_chooses_rows(fit):
    assert [len(precis(fit, depth)) for depth in (1, 2, 3)] == [2, 4, 8]
    assert "6 cells of vectors or matrices are hidden. See depth=2." in str(precis(fit))
    assert list(precis(fit, 2, pars="b").index) == ["b"]
    assert list(precis(fit, 2, omit="b", sort="mean", decreasing=True).index) == [
        "v[2]",
        "v[1]",
        "b2",
    ]
    assert list(precis(fit, pars="v").index) == ["v[1]", "v[2]"]
    with pytest.raises(DataError, match="no b3"):
        precis(fit, pars=["b3"])


def test_precis_of_a_table_skips_text_and_missing_values():
    table = precis(pd.DataFrame({"x": [0, 0, 0, 0, 10, None], "name": list("abcdef")}))
    assert list(table.index) == ["x"]
    np.testing.assert_allclose(table.loc["x", ["mean", "sd"]].astype(float), [2, np.sqrt(20)])
    assert table.loc["x", "histogram"] == "█▁▁▁▁▁▁▁▁▂"
    assert precis([1, 2, 3]).loc["x", "mean"] == 2
    assert precis({"m": np.arange(12).reshape(2, 2, 3)}, 3).loc["m[1,3]", "mean"] == 5


def test_central_intervals():
    found = PI(np.arange(101))
    np.testing.assert_allclose([found["5%"], found["94%"], found[0]], [5.5, 94.5, 5.5])
    assert str(found).split() == ["5%", "94%", "5.5", "94.5"]
    np.testing.assert_allclose(PI(np.arange(101), [0.5, 0.9]), [5, 25, 75, 95])
    low, high = PI(np.c_[np.arange(101), -np.arange(101)], 0.5)
    assert (low.tolist(), high.tolist()) == ([25, -75], [75, -25])
    with pytest.raises(ValueError, match="between 0 and 1"):
        PI([1, 2], 89)


def test_narrowest_intervals():
    draws = np.random.default_rng(1).gamma(2, size=(1000, 2))
    np.testing.assert_allclose(HPDI(draws).T, [arviz_stats.hdi(each, 0.89) for each in draws.T])
    assert HPDI([4, 1, 2, 3], 0.25).tolist() == [1, 2]
    assert HPDI([4, 1, 2, 3], 0.999).tolist() == [1, 4]
    assert HPDI([1, 2, 3], [0.5, 0.89]).labels == ["|0.89", "|0.5", "0.5|", "0.89|"]


def test_rescaling_skips_missing_values_and_is_reversible():
    raw = pd.Series([1, 3, None, 5], list("abcd"))
    scaled = standardize(raw)
    assert scaled.dropna().to_dict() == {"a": -1, "b": 0, "d": 1}
    pd.testing.assert_series_equal(unstandardize(scaled), raw)
    assert unstandardize(standardize([1, 3, 5])).tolist() == [1, 3, 5]
    assert unstandardize([2], like=raw) == unstandardize([2], like=scaled) == 7
    np.testing.assert_equal(normalize(raw).to_numpy(), [0, 0.5, np.nan, 1])
    assert center([1, 5]).tolist() == [-2, 2]
    with pytest.raises(DataError, match="do not vary"):
        standardize([1, 1])
    with pytest.raises(DataError, match="like="):
        unstandardize([1, 2])


def test_indices_count_from_one_without_gaps():
    assert coerce_index([10, 2.5, 10, 3]).tolist() == [3, 1, 3, 2]
    assert [each.tolist() for each in coerce_index(["b", "c"], ["C", "a"])] == [[2, 3], [4, 1]]
    with pytest.raises(DataError, match=r"index\[2\] is missing"):
        coerce_index(["a", None])


def test_logit_and_its_inverse():
    assert logit(0.75) == pytest.approx(np.log(3))
    assert inv_logit(np.log(3)) == pytest.approx(0.75)


@pytest.fixture(scope="module")
def grouped():
    lines = "y ~ dnorm(a[g] + b, 1), a[g] ~ dnorm(0, 1), b ~ dnorm(0, 1)"
    return quap(lines, {"y": [1, 2, 3], "g": list("pqr")}, seed=1)


def test_slips_in_the_arguments_of_precis(grouped):
    slips = [
        ((grouped, grouped), "coeftab"),
        (([grouped, grouped],), "coeftab"),
        ((grouped, 0.95), "prob=0.95"),
        ((grouped, "b"), "pars='b'"),
        ((None,), "got None"),
        ((grouped.source,), "not been fitted"),
    ]
    for arguments, words in slips:
        with pytest.raises(DataError, match=words):
            precis(*arguments)
    with pytest.warns(InstanWarning, match="2 draws of 1,000 cells"):
        precis([np.zeros(1000), np.ones(1000)])


def test_draws_by_name_have_coefficients_and_a_covariance(grouped):
    post = extract_samples(grouped, 50)
    cells = np.column_stack([post.a, post.b])
    assert list(coef(post).index) == ["a[p]", "a[q]", "a[r]", "b"]
    np.testing.assert_allclose(coef(post), cells.mean(axis=0))
    np.testing.assert_allclose(vcov(post), np.cov(cells.T))


def test_draws_of_another_shape_lose_their_labels(grouped):
    post = extract_samples(grouped, 50)
    post.a = post.a[:, 1:]
    table = precis(post, 2)
    assert list(table.index) == ["a[1]", "a[2]", "b"]
    assert table.loc["b", "mean"] == pytest.approx(post.b.mean())


def test_a_probability_in_the_place_of_pars_is_named():
    with pytest.raises(DataError, match="Did you mean prob=0.95"):
        precis({"a": np.arange(9.0)}, 2, 0.95)

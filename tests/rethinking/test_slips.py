"""Calls that are nearly right either work or say what to write."""

import warnings

import pandas as pd
import pytest

import instan
from instan import DataError, InstanWarning, precis, quap, ulam

DATA = {"k": [0, 0, 3, 2, 0, 4], "x": [0, 1, 0, 1, 0, 1]}
LINES = "k ~ dzipois(0.3, l), log(l) <- a * x, a ~ dnorm(0, 1)"


def test_slips_after_a_fit():
    fit = quap(LINES, DATA, seed=1)
    assert instan.ensemble([fit, fit], {"x": [0, 1]}, n=10)["sim"].shape == (10, 2)
    with pytest.raises(DataError, match="link computes it"):
        precis(fit, pars="l")
    assert [x.shape[0] for x in fit.replicates(10).values()] == [10]
    assert instan.prior_draws(fit, seed=1)["a"].std() == pytest.approx(1, abs=0.1)
    with pytest.raises(TypeError, match="model.bind"):
        instan.prior_draws(fit.source)


def test_slips_before_a_fit():
    with pytest.raises(instan.ProgramError, match="code="):
        instan.Model("parameters { real a; } model { a ~ normal(0, 1); }")
    with pytest.raises(TypeError, match="formulas come first"):
        ulam(pd.DataFrame(DATA), LINES)
    with pytest.raises(instan.ProgramError, match="follows `~`"):
        ulam(LINES.replace("a ~", "a <-"), DATA)
    with pytest.raises(DataError, match="Categories count from 1"):
        ulam("k ~ dordlogit(0, c), c ~ dnorm(0, 1)", DATA)


def test_comparisons_do_not_chain():
    with pytest.raises(instan.ProgramError, match="Write `0 < k & k < 3`"):
        quap("x ~ dnorm(a * (0 < k < 3), 1), a ~ dnorm(0, 1)", DATA)
    fit = quap("k ~ dnorm(a * ((k > 0) == x), 1), a ~ dnorm(0, 1)", DATA)
    assert fit.coef["a"] == pytest.approx(6 / 5, abs=1e-4)


@pytest.mark.parametrize(
    ("lines", "data", "words"),
    [
        ("x ~ bernoulli_logit(p), logit(p) <- a, a ~ dnorm(0, 1)", DATA, "Write `bernoulli`"),
        ("k ~ poisson_log(exp(a)), a ~ dnorm(0, 1)", DATA, "Write `poisson`"),
        (f"{LINES}, b ~ dnorm(0, 1)", DATA, "No line reads `b`"),
        (LINES, pd.DataFrame(DATA).query("k > 9"), "`k` has no rows"),
    ],
)
def test_a_model_that_is_hardly_meant_brings_a_warning(lines, data, words):
    with pytest.warns(InstanWarning, match=words):
        instan.FormulaModel(lines, data)


def test_series_whose_rows_are_in_another_order_bring_a_warning():
    frame = pd.DataFrame(DATA).astype(float)
    slipped = {"k": frame.k, "x": frame.x.sort_values()}
    lines = "k ~ dnorm(a * x, 1), a ~ dnorm(0, 1)"
    model = instan.Model(code="data { int N; vector[N] k, x; }")
    with warnings.catch_warnings(action="error"):
        fit = quap(lines, frame.sort_values("x"))
        model.bind({"k": frame.k[:3], "x": frame.x[3:]})
    for use in (model.bind, lambda x: quap(lines, x), lambda x: instan.sim(fit, x, ll=True)):
        with pytest.warns(InstanWarning, match="x and k have the same rows in another order"):
            use(slipped)


def test_series_that_have_lost_different_rows_bring_a_warning():
    x = pd.Series([1, None, 3, 4, 5, 6.0])
    k = pd.Series([1, 2, 3, 4, None, 6.0])
    model = instan.Model(code="data { int N; vector[N] k, x; }")
    with warnings.catch_warnings(action="error"):
        model.bind({"k": k[1:4], "x": k[:3]})  # a lag
    for use in (model.bind, lambda data: quap("k ~ dnorm(a * x, 1), a ~ dnorm(0, 1)", data)):
        with pytest.warns(InstanWarning, match="have lost different rows"):
            use({"k": k.dropna(), "x": x.dropna()})


def test_series_of_text_keep_their_index_in_a_program():
    frame = pd.DataFrame({"g": list("abab"), "y": [4.0, 3, 2, 1]})
    code = "data { int N, J; array[N] int<lower=1, upper=J> g; vector[N] y; }"
    model = instan.Model(code=code + "parameters { vector[J] a; } model { y ~ normal(a[g], 1); }")
    with pytest.warns(InstanWarning, match="y and g have the same rows in another order"):
        model.bind({"g": frame.g, "y": frame.y.sort_values()})
    model = instan.Model(code="data { int N; vector[N] x; array[N] int ill; }")
    given = {"x": pd.Series({"Ann": 1, "Bo": 2}), "ill": pd.Series({"Bo": "Yes", "Ann": "No"})}
    assert model.bind(given).data["ill"].tolist() == [0, 1]


VISITS = pd.DataFrame({"g": pd.Categorical(list("abcabc")), "y": [1.0, 2, 3, 1, 2, 3]})


def test_a_table_that_names_its_groups_in_another_order_brings_a_warning(tmp_path):
    groups = pd.DataFrame({"u": [3.0, 1, 2]}, list("cab"))
    groups.to_csv(path := tmp_path / "groups.csv")
    lines = "y ~ dnorm(a[g], 1), a[g] ~ dnorm(u, 1)"
    model = instan.Model(
        code="""
        data { int N, J; array[N] int g; vector[N] y; vector[J] u; }
        parameters { vector[J] a; } model { a ~ normal(u, 1); y ~ normal(a[g], 1); }"""
    )
    for use in (model.bind, lambda data: instan.FormulaModel(lines, data).bind()):
        for table in (path, groups.reset_index()):
            with pytest.warns(InstanWarning, match="its table has the .* 'c', 'a', 'b'"):
                use([VISITS, table])
        with warnings.catch_warnings(action="error"):
            for table in (groups, groups.sort_index().reset_index()):
                assert use([VISITS, table]).data["u"].tolist() == [1, 2, 3]
        with pytest.raises(DataError, match="set_index"):
            use([VISITS, groups.reset_index(names="g")])


def test_the_rows_of_distances_move_with_their_columns(tmp_path):
    distances = pd.DataFrame([[0, 1, 5], [1, 0, 4], [5, 4, 0]], list("cab"), list("cab"))
    distances.to_csv(path := tmp_path / "distances.csv")
    lines = "y ~ dnorm(k[g], 1), vector[3]: k ~ GPL2(D, 1, 0.1, 0.01)"
    model = instan.FormulaModel(lines, [VISITS, {"D": instan.read_table(path)}])
    assert model.bind().data["D"].tolist() == [[0, 4, 1], [4, 0, 5], [1, 5, 0]]


def test_a_prior_that_reads_the_outcome_can_be_drawn():
    fit = quap("y ~ dnorm(a, 1), a ~ dnorm(mean(y), sd(y))", {"y": [8, 10, 12]})
    a = instan.extract_prior(fit, 4000, seed=1).a
    assert (a.mean(), a.std()) == pytest.approx((10, 2), abs=0.15)

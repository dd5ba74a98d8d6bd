"""Ensembles and comparisons join only what is the same quantity in each fit."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import instan
from instan import CheckError, InstanWarning, brm, ensemble, link, quap

RNG = np.random.default_rng(3)
X = RNG.normal(size=60)
Y = X + RNG.normal(size=60)
FRAME = pd.DataFrame({"x": X, "y": Y, "z": Y / 2 + RNG.normal(size=60), "w": RNG.normal(size=60)})
FRAME = FRAME.assign(k=RNG.binomial(9, 0.3, 60), h=np.exp(3 + X / 5 + FRAME.w / 10))
PRIORS = ", c(a, b, c) ~ dnorm(0, 3), s ~ dlnorm(0, 1)"
NEW = {"x": [0.5, 1]}


def fitted(lines):
    return quap(lines + PRIORS, FRAME, seed=1)


@pytest.mark.filterwarnings("ignore::instan.errors.InstanWarning")
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("y ~ dnorm(m, s), m <- a + b * x", "y ~ dnorm(m, s), u <- x - 9, m <- a + b * u"),
        ("y ~ dnorm(m, s), m <- a + b * x", "y ~ dstudent(4, m, v), log(v) <- c * x, m <- b * x"),
        ("k ~ dpois(m), log(m) <- b * x", "k ~ dzipois(p, m), logit(p) <- c * x, log(m) <- b * x"),
        ("k ~ dbinom(9, m), logit(m) <- a + b * x", "k ~ dbetabinom(9, m, 9), logit(m) <- b * x"),
        ("h ~ dlnorm(m, s), u <- x - 9, m <- a + b * u", "h ~ dlnorm(m, s), m <- a + b * x"),
        ("h ~ dnorm(exp(m), s), u <- x, m <- a + b * u", "h ~ dnorm(exp(m), s), m <- a + b * x"),
    ],
)
def test_an_ensemble_links_the_same_quantity(first, second):
    fits = [fitted(first), fitted(second)]
    found = ensemble(fits, NEW, n=40, weights=[1, 1], seed=1)["link"]
    np.testing.assert_allclose(found, np.vstack([link(x, NEW, n=20, vars="m") for x in fits]))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("h ~ dnorm(m, s), m <- a + b * x", "h ~ dlnorm(m, s), m <- a + b * x"),
        ("k ~ dpois(m), log(m) <- a + b * x", "k ~ dbinom(9, m), logit(m) <- a + b * x"),
    ],
)
@pytest.mark.filterwarnings("ignore::instan.errors.InstanWarning")
def test_an_ensemble_has_no_link_across_scales(first, second):
    fits = [fitted(first), fitted(second)]
    with pytest.warns(InstanWarning, match="different quantities"):
        assert list(ensemble(fits, NEW, weights=[1, 1])) == ["sim"]


@pytest.fixture(scope="module")
def joint():
    return brm("bf(mvbind(y, z) ~ x) + set_rescor(TRUE)", FRAME, seed=1)


def test_a_member_of_a_vector_has_no_score(joint):
    for score in (instan.loo, lambda fit, of: instan.holdout(fit, FRAME, of=of)):
        with pytest.raises(CheckError, match="y and z have one joint density"):
            score(joint, of="z")
    assert "60 observations (y, z)" in str(instan.loo(joint, of=["y", "z"]))
    assert instan.holdout(joint, FRAME).lppd.item() == pytest.approx(instan.lppd(joint).sum())


def test_a_vector_is_compared_with_the_sum_of_its_members(joint):
    apart = brm("bf(mvbind(y, z) ~ x) + set_rescor(FALSE)", FRAME, seed=1)
    table = instan.compare({"joint": joint, "apart": apart.log_lik("y") + apart.log_lik("z")})
    residuals = [Y - X * stats.linregress(X, Y).slope for Y in (FRAME.y, FRAME.z)]
    gain = -60 * np.log(1 - np.corrcoef(residuals)[0, 1] ** 2) - 2
    assert table.dWAIC["apart"] == pytest.approx(gain, abs=2)


VECTORS = instan.Model(
    code="""data { int N; array[N] vector[2] Y; } parameters { vector[2] m; }
    model { Y ~ multi_normal(m, identity_matrix(2)); }"""
)


@pytest.mark.parametrize("options", [{}, {"func": "holdout", "data": FRAME}])
def test_vectors_of_other_values_are_not_compared(joint, options):
    for formula in ("y ~ x", "bf(mvbind(y, w) ~ x) + set_rescor(TRUE)"):
        with pytest.raises(CheckError, match="a model of y, z and .* values differ"):
            instan.compare({"a": joint, "b": brm(formula, FRAME, seed=1)}, **options)


def test_vectors_are_known_by_their_values(joint):
    def beside(rows):
        return instan.compare({"a": joint, "b": VECTORS.sample({"Y": rows}, seed=1)})

    rows = FRAME[["z", "y"]].to_numpy()
    assert beside(rows).dSE["b"] > 0
    assert np.isnan(beside(rows[::-1]).dSE["b"])
    with pytest.raises(CheckError, match="values differ"):
        beside(rows + 1)


def test_rows_with_equal_outcomes_are_not_paired_by_position():
    frame = FRAME.assign(on=FRAME.y > 0)
    first, moved = (frame.sort_values(["on", key]) for key in "xw")
    small = brm("on ~ x", first, "bernoulli", seed=1)
    for rows, is_known in ((first, True), (moved, False)):
        table = instan.compare(small, brm("on ~ x + w", rows, "bernoulli", seed=1))
        assert np.isfinite(table.dSE.iloc[1]) == is_known


@pytest.mark.parametrize("dialect", ["brm", "ulam"])
def test_an_ensemble_refuses_categories_in_two_orders(dialect):
    def fit(levels):
        frame = FRAME.assign(s=pd.Categorical(list("pqr") * 20, levels))
        if dialect == "brm":
            return brm("s ~ x", frame, "categorical", seed=1)
        return instan.ulam(
            "s ~ dcategorical(p), simplex[3]: p ~ dirichlet(c(2, 2, 2))", frame, seed=1
        )

    first = fit(list("pqr"))
    assert ensemble([first, first], n=10)["sim"].shape == (10, 60)
    with pytest.raises(CheckError, match="as 'p', 'q', 'r', and .* as 'r', 'q', 'p'"):
        ensemble([first, fit(list("rqp"))])

"""Data with a value for each group reach the right group, or a warning says that they may not."""

import warnings

import numpy as np
import pandas as pd
import pytest

from instan import DataError, InstanWarning
from instan.rethinking import FormulaModel, extract_samples, link, quap, ulam

ISLES = ["Tonga", "Yap", "Manus", "Chuuk"]
PLACES = np.array([0, 0.3, 2, 3])
APART = pd.DataFrame(abs(PLACES[:, None] - PLACES), ISLES, ISLES)
ROWS = pd.DataFrame({"isle": ISLES, "y": [2.0, 0, -1, 3], "x": [1.0, 2, 3, 4]})
KERNEL = "y ~ dnorm(mu, 1), mu <- k[isle], matrix[4, 4]: S <- cov_GPL2(D, 1, 0.5, 0.01), "
CENTRED = KERNEL + "vector[4]: k ~ multi_normal(0, S)"
SCALED = KERNEL + "vector[4]: k <<- cholesky_decompose(S) * z, vector[4]: z ~ dnorm(0, 1)"


@pytest.mark.parametrize("lines", [CENTRED, SCALED])
@pytest.mark.parametrize("copies", [1, 2])
def test_distances_follow_the_labels_of_their_index(lines, copies):
    prior = np.exp(-0.5 * APART.to_numpy() ** 2) + 0.01 * np.eye(4)
    exact = prior @ np.linalg.solve(prior + np.eye(4) / copies, ROWS.y)
    data = [pd.concat([ROWS] * copies), {"D": APART}]
    with warnings.catch_warnings(action="error"):
        fit = quap(lines, data, seed=1)
        for each in (fit, fit.update()):
            assert link(each, n=20_000).mean(axis=0)[:4] == pytest.approx(exact, abs=0.03)
        assert link(fit, data, n=20_000).mean(axis=0)[:4] == pytest.approx(exact, abs=0.03)


def test_distances_between_other_labels_are_refused():
    with pytest.raises(DataError, match="it lacks 'Yap'"):
        FormulaModel(CENTRED, [ROWS, {"D": APART.rename(index={"Yap": "Ya"})}])


def test_a_covariance_of_effects_is_not_about_the_groups():
    lines = "y ~ dnorm(a[g] + b[g] * x, 1), c(a, b)[g] ~ multi_normal(0, S)"
    data = {"g": list("mfmf"), "S": pd.DataFrame([[2, 1], [1, 3]], list("ab"), list("ab"))}
    with warnings.catch_warnings(action="error"):
        FormulaModel(lines, [ROWS, data])


BY_GROUP = "y ~ dnorm(a[isle], 1), a[isle] ~ dnorm(x, 1)"
TWICE = pd.concat([ROWS, ROWS.assign(x=5.0)])
RANKS = "y ~ dnorm(sum(w[1:isle]), 1), simplex[4]: w ~ dirichlet(rep_vector(2, 4))"
OF_ROWS = "y ~ multi_normal(0, S), matrix[4, 4]: S <- cov_GPL1(D, e, 1, 0.01), e ~ dexp(1)"
ORDINAL = "isle ~ dordlogit(0, c), c ~ dnorm(0, 1)"
CHOSEN = ROWS.assign(isle=pd.Categorical(ISLES, ISLES))


@pytest.mark.parametrize(
    ("lines", "data", "words"),
    [
        (CENTRED, [ROWS, {"D": APART.to_numpy()}], "`D` does not say which"),
        (BY_GROUP, [TWICE[["isle", "y"]], {"x": [1, 2, 3, 4]}], "'Chuuk', 'Manus'"),
        (BY_GROUP, ROWS, "Sort the rows by `isle`"),
        (BY_GROUP, ROWS.assign(isle=[4, 3, 2, 1]), "Sort the rows by `isle`"),
        ("y ~ dnorm(b * x[isle], 1), b ~ dnorm(0, 1)", TWICE, "only the first 4"),
        (OF_ROWS, [ROWS.iloc[::-1], {"D": APART}], "`isle` has its labels in another order"),
        (RANKS, ROWS, "only the alphabet's"),
        ("y ~ dnorm(a[isle], 1), ordered[4]: a ~ dnorm(0, 1)", ROWS, "only the alphabet's"),
        (ORDINAL, ROWS.astype({"isle": "category"}), "only the alphabet's"),
    ],
)
def test_a_doubtful_order_brings_a_warning(lines, data, words):
    with pytest.warns(InstanWarning, match=words):
        FormulaModel(lines, data)


@pytest.mark.parametrize(
    ("lines", "data"),
    [
        (CENTRED, [CHOSEN, {"D": APART.to_numpy()}]),
        (BY_GROUP, ROWS.sort_values("isle")),
        (BY_GROUP, [TWICE[["isle", "y"]], ROWS.set_index("isle")[["x"]]]),
        (BY_GROUP, {"isle": [4, 3, 2, 1], "y": ROWS.y, "x": [1, 2, 3, 4]}),
        ("y ~ dnorm(a[isle] + b * x, 1), a[isle] ~ dnorm(0, 1), b ~ dnorm(0, 1)", ROWS),
        (OF_ROWS, [ROWS, {"D": APART}]),
        (RANKS, CHOSEN),
        (ORDINAL, ROWS.assign(isle=pd.Categorical(ISLES, ordered=True))),
    ],
)
def test_a_settled_order_brings_none(lines, data):
    with warnings.catch_warnings(action="error"):
        FormulaModel(lines, data)


MEANS = "y ~ dnorm(mu, 0.001), mu <- a[isle], a[isle] ~ dnorm(0, 10)"


def test_values_for_a_parameter_go_by_label():
    fit, other = (ulam(MEANS, data, seed=1, chains=2) for data in (ROWS, CHOSEN))
    for post in (other, extract_samples(other)):
        assert link(fit, post=post).mean(axis=0) == pytest.approx(ROWS.y, abs=0.01)
    with pytest.raises(DataError, match="it lacks 'Chuuk'"):
        link(fit, post=quap(MEANS, ROWS.replace("Chuuk", "Truk")))
    x = ROWS.set_index("isle").x
    assert link(fit, replace={"a": x}, n=1).tolist() == [[1, 2, 3, 4]]
    assert link(fit, replace={"a": x.to_frame().T}, n=1).tolist() == [[1, 2, 3, 4]]
    assert fit.source.formulas.inits({"a": x})["a"].tolist() == [4, 3, 1, 2]


def test_a_label_picks_its_group():
    fit = quap(f"{MEANS}, gq> gap <- a['Tonga'] - a['Manus']", ROWS, seed=1)
    assert fit["gap"].mean() == pytest.approx(3, abs=0.01)
    with pytest.raises(DataError, match="mean `Tonga`"):
        FormulaModel(f"{MEANS}, gq> gap <- a['tonga']", ROWS)


def test_a_new_predictor_beside_its_index_goes_by_row():
    lines = "y ~ dnorm(mu, 1), mu <- b * x[isle], b ~ dnorm(0, 1)"
    model = FormulaModel(lines, [TWICE[["isle", "y"]], ROWS.set_index("isle")[["x"]]])

    def predicted(data):
        return link(model, data, post={"b": [1]})[0].tolist()

    new = {"isle": ISLES, "x": [5, 6, 7, 8]}
    assert predicted(pd.DataFrame(new)) == [5, 6, 7, 8]
    assert predicted(pd.DataFrame(new).iloc[[2, 3]]) == [7, 8]
    assert predicted({"isle": ["Yap"], "x": [9]}) == [9]
    with warnings.catch_warnings(action="error"):
        assert predicted(new | {"x": pd.Series([8, 7, 6, 5], ISLES[::-1])}) == [5, 6, 7, 8]
    with pytest.warns(InstanWarning, match="order of the groups"):
        assert predicted(new) == [7, 8, 6, 5]
    with pytest.warns(InstanWarning, match="computes mu"):
        assert predicted({"isle": ["Yap"], "mu": [9]}) == [2]

"""Conditions against the data: no line without a row, and no row left out unawares."""

import numpy as np
import pytest
from scipy import stats
from support.formulas import agrees

from instan import WAIC, DataError, InstanWarning, ProgramError, report
from instan.formulas.ulam.translation import Formulas
from instan.rethinking import FormulaModel, link, quap, sim

t = np.array([0.5, 1.5, 2.0, 4.0, 1.0, 3.0])
status = np.array([1, 2, 2, 1, 2, 2])
DATA = {"t": t, "status": status, "arm": list("aabbcc"), "on": 0, "x": [1, 2, None, 4, 5, 6]}
PRIOR = ", l ~ dexp(1)"
CENSORED = "custom(exponential_lccdf(!Y | l))"


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (
            f"t | status == 1 ~ dexp(l), t | status == 0 ~ {CENSORED}",
            "No row meets this condition. `status` holds 1, 2",
        ),
        ("t ~ dexp(r), r <- l, r | status == 0 <- 2 * l", "No row"),
        ("t ~ dexp(l), t | late ~ skip(), late <- t > 2 * max(t)", "No row"),
        ("t | status == 1 ~ dexp(l)", r"4 of its 6 rows, such as row 2, where status\[2\] is 2"),
        ('t | arm == "a" ~ dexp(l), t | arm == "b" ~ dexp(2 * l)', r"arm\[5\] is 'c'"),
        ("t | i < 3 ~ dexp(l), t | i > 3 ~ dexp(l)", "1 of its 6 rows, such as row 3"),
        ("t | status == 1 ~ dexp(l), status ~ dpois(l)", "4 of its 6"),
        ("t ~ dexp(l), x | status == 2 ~ dnorm(l, 1)", "2 of its 6"),
        ("t | status == 1 ~ dexp(l), status | status > 0 ~ dpois(l)", "4 of its 6"),
        ("t | on == 1 ~ dexp(l), t | on == 2 ~ dexp(2 * l)", "6 of its 6"),
        ("t ~ dnorm(a, l), vector[6]: a | status == 1 ~ dnorm(0, 1)", "about `a` covers 4"),
        ("x ~ dnorm(l, 1), x | status == 2 ~ skip()", r"x\[3\] is missing in a row that is skip"),
    ],
)
def test_conditions_that_do_not_suit_the_data_are_refused(lines, words):
    with pytest.raises(DataError, match=words):
        FormulaModel(lines + PRIOR, DATA)


@pytest.mark.parametrize(
    ("lines", "events", "exposure"),
    [
        (f"t | status == 1 ~ dexp(l), t | status == 2 ~ {CENSORED}", 2, 12),
        ("t | status == 1 ~ dexp(l), t | status == 2 ~ skip()", 2, 4.5),
        ('t ~ dexp(l), t | status == 2 & arm != "c" ~ skip()', 4, 8.5),
        ("t | on == 1 ~ dexp(2 * l), t | on == 0 ~ dexp(l)", 6, 12),
        ("t ~ dexp(l), t | late ~ skip(), late <- t > 2", 4, 5),
        ("t | on == 1 ~ dexp(l)", 0, 0),
        ("t | t < 100 * l ~ dexp(l)", 6, 12),
    ],
)
def test_the_rows_that_are_meant_are_fitted(lines, events, exposure):
    agrees(lines + PRIOR, DATA, lambda v: events * np.log(v.l) - (1 + exposure) * v.l)


def test_another_outcomes_line_accounts_for_the_rows_of_an_unknown_predictor():
    formula = """
        notes | RC == 0 ~ poisson(exp(a + cat)), cat | RC == 0 ~ bernoulli(k),
        notes | RC == 1 ~ custom(log_mix(k, poisson_lpmf(notes | exp(a + 1)),
            poisson_lpmf(notes | exp(a)))), a ~ normal(0, 1), k ~ beta(1, 1)"""

    def density(v):
        quiet, loud = stats.poisson.pmf([[3], [1], [2]], np.exp([v.a, v.a + 1])).T * [
            [1 - v.k],
            [v.k],
        ]
        return np.log([loud[0], quiet[1], quiet[2] + loud[2]]).sum() - v.a**2 / 2

    agrees(formula, {"notes": [3, 1, 2], "cat": [1, 0, -9], "RC": [0, 0, 1]}, density)


def test_skipped_rows_are_no_observations_but_can_be_predicted(tmp_path):
    fit = quap("t ~ dexp(l)" + PRIOR, DATA).update("t | status == 2 ~ skip()")
    assert fit.coef["l"] == pytest.approx(2 / 5.5, rel=1e-4)
    assert list(WAIC(fit, pointwise=True)["observation"]) == ["t[1]", "t[4]"]
    expected = np.where(status == 1, -t, np.nan)
    np.testing.assert_allclose(sim(fit, post={"l": [1.0]}, ll=True)[0], expected)
    np.testing.assert_allclose(sim(fit, {"t": t}, post={"l": [1.0]}, ll=True)[0], -t)
    np.testing.assert_allclose(sim(fit, post={"l": [0.5] * 4000}).mean(axis=0), 2, rtol=0.1)
    assert "skip()" in report(fit, tmp_path / "r.md", plots=False).read_text("utf-8")


def test_a_joint_outcome_is_skipped_and_predicted_whole():
    formula = (
        "c(t, status) ~ multi_normal(l, diag_matrix(rep(1e-8, 2))), c(t, status) | i > 2 ~ skip()"
    )
    model = FormulaModel(formula + ", vector[2]: l ~ dnorm(0, 9)", DATA)
    np.testing.assert_allclose(quap(model).coef, [1, 1.5], rtol=1e-4)
    np.testing.assert_allclose(sim(model, post={"l": [[7, 8]]})["t"], 7, atol=0.01)


def test_new_rows_that_no_line_covers_are_named():
    formula = "t | status > 0 ~ dexp(r), r | status == 1 <- l, r | status == 2 <- 2 * l"
    model, new = FormulaModel(formula + PRIOR, DATA), {"status": [2, 0], "t": [1, 1]}
    for call, options, value in ((link, {}, 2), (sim, {"ll": True}, np.log(2) - 2)):
        with pytest.warns(InstanWarning, match="row 2: no line covers it"):
            found = call(model, new, post={"l": [1.0]}, **options)
        np.testing.assert_allclose(found, [[value, np.nan]])


def test_a_saved_model_that_left_rows_out_still_opens():
    record = FormulaModel("t | status > 0 ~ dexp(l)" + PRIOR, DATA).formulas.record()
    model = FormulaModel.of(
        Formulas.restored(record | {"formula": "t | status == 1 ~ dexp(l)" + PRIOR})
    )
    assert "status[i] == 1" in model.code()


@pytest.mark.parametrize("line", ["t ~ skip()", "t | on ~ skip(1)", "status | on ~ skip()"])
def test_a_skip_needs_a_condition_and_a_line_to_act_on(line):
    with pytest.raises(ProgramError, match=r"condition ~ skip\(\)|no other line"):
        FormulaModel(f"t ~ dexp(l), {line}{PRIOR}", DATA)

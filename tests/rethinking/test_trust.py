"""Whatever the book's functions make of an untrusted fit says so, and of a trusted one does not."""

import warnings

import numpy as np
import pytest
from matplotlib.text import Text

import instan
from instan import InstanWarning, coeftab, compare, precis, ulam
from instan.rethinking import stan
from instan.views.plots import canvas

FORMULA = "y ~ dnorm(mu, 1), mu <- a + b * x, c(a, b) ~ dnorm(0, 2)"
DATA = {"x": np.linspace(-1, 1, 9), "y": np.linspace(-1, 1, 9) ** 3}
SHORT = {"iter_sampling": 30, "seed": 1}


@pytest.fixture(scope="module")
def good():
    with warnings.catch_warnings(action="error"):
        return ulam(FORMULA, DATA, iter_sampling=2000, seed=1)


@pytest.fixture(scope="module")
def bad():
    with pytest.warns(InstanWarning, match="(?s)Do not trust.*Too few effective draws") as caught:
        fit = ulam(FORMULA, DATA, **SHORT)
    assert [each.filename for each in caught] == [__file__]
    return fit


def test_every_way_to_run_warns(bad, tmp_path):
    runs = [
        lambda: bad.update("b ~ dnorm(0, 1)"),
        lambda: stan(model_code="parameters { real a; } model { a ~ normal(0, 1); }", **SHORT),
        *[lambda: ulam(FORMULA, DATA, file=tmp_path / "kept", **SHORT)] * 2,
    ]
    for run in runs:
        with pytest.warns(InstanWarning, match="Do not trust"):
            run()


def test_tables_carry_a_note(good, bad):
    tables = [precis, coeftab, compare, instan.WAIC, instan.PSIS, instan.DIC]
    tables += [lambda x: x.summary(), lambda x: x.sensitivity(), lambda x: x.probability("a < 0")]
    tables += [lambda x: precis(x, sort="mean").to_markdown()]
    for make in tables:
        assert "Do not trust" in str(make(bad)) and "trust" not in str(make(good))
    assert [x[:17] for x in compare(good, bad).notes if "trust" in x] == ["Do not trust bad:"]


@pytest.mark.parametrize(
    "name", ["link", "sim", "extract_samples", "coef", "vcov", "lppd", "ensemble"]
)
def test_arrays_come_with_a_warning(name, good, bad):
    with pytest.warns(InstanWarning, match="Do not trust"):
        getattr(instan, name)(bad)
    with warnings.catch_warnings(action="error"):
        getattr(instan, name)(good)


def test_the_prior_of_an_untrusted_fit_is_not_in_doubt(bad):
    with warnings.catch_warnings(action="error"):
        assert instan.link(bad, post=instan.extract_prior(bad, 10)).shape == (10, 9)


@pytest.mark.parametrize(
    "draw",
    [
        instan.plot,
        instan.dens,
        instan.pairs,
        instan.traceplot,
        instan.paretoplot,
        lambda fit: instan.plot(precis(fit), "a"),
        lambda fit: instan.plot(coeftab(fit)),
        lambda fit: instan.plot(compare(fit)),
        lambda fit: instan.halfeye({"one": fit}),
        lambda fit: instan.histplot(fit, "a", ax=canvas.panel()),
    ],
)
def test_plots_carry_a_note(draw, good, bad):
    for fit, expected in ((good, False), (bad, True)):
        with canvas.detached():
            texts = [each.get_text() for each in draw(fit).findobj(Text)]
        assert any(text.startswith("Do not trust") for text in texts) == expected


def test_after_ctrl_c_the_checks_wait_until_the_fit_is_used(monkeypatch):
    def ctrl_c(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("instan.runs.slices.SECONDS", 1e-9)
    monkeypatch.setattr("instan.inference.extend", ctrl_c)
    with pytest.warns(InstanWarning) as caught:
        fit = ulam(FORMULA, DATA, **SHORT)
    assert [str(each.message)[:11] for each in caught] == ["Interrupted"]
    assert "Do not trust" in str(fit)
    with pytest.warns(InstanWarning, match="Do not trust"):
        instan.link(fit)

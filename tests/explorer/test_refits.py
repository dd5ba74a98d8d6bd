"""Editing and refitting, without a browser."""

import threading

import numpy as np
import pandas as pd
import pytest

import instan
from instan.views.explorer import editing, refits

Y = [1.2, 0.4, 2.2, 1.9, 0.8]
STAN = """// data { } in a comment
functions { real twice(data real x) { return 2 * x; } }
data { int N; vector[N] y; }
parameters { real mu; }
model { mu ~ normal(-3, 10); y ~ normal(mu, twice(0.5)); }"""
FITS = {
    "stan": lambda: instan.Model(code=STAN).sample({"y": Y}, seed=1),
    "ulam": lambda: instan.ulam("y ~ dnorm(mu, 1)\nmu ~ dnorm(-3, sd = 10)", {"y": Y}, seed=1),
    "brm": lambda: instan.brm(
        "bf(y ~ 1, sigma = 1)", {"y": Y}, prior="prior(normal(-3, 10), class = Intercept)", seed=1
    ),
}


@pytest.mark.parametrize("language", FITS)
def test_a_turned_prior_gives_the_conjugate_posterior(language):
    fit = FITS[language]()
    text = editing.text_of(fit.source)
    location, scale = editing.knobs(editing.edited(fit.source, text), text)
    assert (location.value, scale.value, scale.domain.lower) == (-3, 10, 0)
    previews = []
    for sd in (0.5, 0.25):
        source = editing.edited(fit.source, location.turned(scale.turned(text, sd), -1.5))
        previews.append(refits.preview(fit, source))
        precision = len(Y) + sd**-2
        for new in (previews[-1], refits.refit(fit, source)):
            draws = new["b_Intercept" if language == "brm" else "mu"]
            assert draws.mean() == pytest.approx((sum(Y) - 1.5 / sd**2) / precision, abs=0.03)
            assert draws.std() == pytest.approx(precision**-0.5, rel=0.08)
    assert previews[0].source.program is previews[1].source.program
    assert "explorer" not in new.source.code() and isinstance(new, instan.Fit)


@pytest.mark.parametrize("start", ["", "functions { real f() { return 1; } } transformed data {}"])
def test_a_program_without_data_gets_a_block_for_its_numbers(start):
    fit = instan.Model(code=start + "parameters { real x; } model { x ~ normal(4, 2); }").sample()
    new = refits.preview(fit, fit.source)
    assert new.posterior.data and new["x"].mean() == pytest.approx(4, abs=0.2)


def test_a_regressions_text_states_its_default_priors():
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"y": random.normal(size=40), "x": random.normal(size=40)})
    frame["g"] = np.repeat(list("abcde"), 8)
    fit = instan.brm("bf(y ~ x + (x | g), sigma ~ x)", frame, "student", seed=1)
    text = editing.text_of(fit.source)
    assert 'class = "sd"' in text and 'dpar = "sigma"' in text
    same = editing.edited(fit.source, text).bind()
    for q in fit.flat_points[:3]:
        ours, theirs = (x.log_density_gradient(q)[1] for x in (same, fit.posterior))
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)


def test_a_deleted_prior_is_gone_and_a_fault_has_its_line():
    source = FITS["brm"]().source
    formula = editing.text_of(source).split("\n")[0]
    assert "-3" not in editing.edited(source, formula).code()
    with pytest.raises(instan.ProgramError) as caught:
        editing.edited(source, f"{formula}\n\nprior(normal(0, 1), class = zeta)")
    assert caught.value.diagnostics[0].line == 3


def test_labels_outlive_a_refit():
    code = """data { int N, J; array[N] int g; vector[N] y; } parameters { vector[J] a; }
              model { a ~ normal(0, 5); y ~ normal(a[g], 1); }"""
    fit = instan.Model(code=code).sample({"g": ["x", "y"], "y": [-9, 9]}, seed=1)
    source = editing.edited(fit.source, code.replace("5", "50"))
    for new in (refits.preview(fit, source), refits.refit(fit, source)):
        assert new["a[y]"].mean() == pytest.approx(9, abs=0.1)


@pytest.mark.parametrize(
    "endless",
    [
        "transformed data { real t = 1; while (t > 0) t = 1 + abs(sin(t)); } parameters",
        "parameters { real t; } model { real u = 1; while (u > 0) u = 2 + sin(u + t);"
        " target += u; } //",
    ],
)
def test_a_newer_job_stops_an_endless_one(endless):
    fit = instan.Model(code="parameters { real x; } model { x ~ normal(0, 1); }").sample(seed=1)
    source = editing.edited(fit.source, fit.source.code().replace("parameters", endless))
    worker, began, ended, errors = refits.Worker(), threading.Event(), threading.Event(), []
    worker.submit(lambda: (began.set(), refits.refit(fit, source)), errors.append)
    assert began.wait(60)
    worker.submit(ended.set, errors.append)
    assert ended.wait(60) and not errors

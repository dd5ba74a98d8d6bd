"""The code of the guides runs, and gives what their prose says."""

import contextlib
import io
import json
import re
import warnings
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pypdf
import pytest
from scipy import stats
from support.shared import shared

import instan
from instan.statistics.convergence import summarize

DOCS = Path(__file__).parents[2] / "docs"


def run(page, folder):
    """The names that a page's code leaves behind, and the figures that it drew."""
    code = "\n".join(re.findall(r"(?s)```python\n(.*?)```", (DOCS / page).read_text("utf-8")))
    names = {}
    matplotlib.use("agg")
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", instan.InstanWarning)
        patch.setenv("INSTAN_DATA", str(shared("data")))
        patch.chdir(folder)
        plt.close("all")
        exec(code, names)
    # Only a fit that is meant to be bad may bring a warning.
    lines = [code.split("\n")[x.lineno - 1] for x in caught if x.category is instan.InstanWarning]
    assert lines == re.findall(r"(?m)^bad = ulam.*", code), [str(x.message) for x in caught]
    drawn = [plt.figure(number) for number in plt.get_fignums()]
    plt.close("all")
    return SimpleNamespace(**names, folder=folder, drawn=drawn)


@pytest.fixture(scope="module")
def assignment(tmp_path_factory):
    return run("guide-assignment.md", tmp_path_factory.mktemp("assignment"))


@pytest.fixture(scope="module")
def chapter(tmp_path_factory):
    return run("guide-chapter-9.md", tmp_path_factory.mktemp("chapter"))


def assignment_fits(guide):
    trends = {"flat": guide.flat, "centred": guide.trend, "uncentred": guide.trap}
    found = {f"drowning/{name}": fit for name, fit in trends.items()}
    found |= {f"{name}/half_normal": fit for name, fit in guide.fits.items()}
    return found | {name.replace(", ", "/"): fit for name, fit in guide.tight.items()}


def errors(fit, exact):
    """In MCSE, those of each quantity's mean, 5% quantile and 95% quantile."""
    for name, truth in exact.items():
        name = {"ypred2020": "forecast", "ypred6": "y6"}.get(name, name)
        name = name if name in fit else re.sub(r"(\d)", r"[\1]", name)
        if name.startswith("ypred"):
            mu, sigma = (fit[name.replace("ypred", x)] for x in ("mu", "sigma"))
            draws = np.random.default_rng(0).normal(mu, sigma)
        else:
            draws = fit[name]
        found = summarize(draws.reshape(fit.chains, -1, 1), (0.05, 0.95))
        estimates = np.concatenate([found.mean, *found.quantiles])
        mcse = np.concatenate([found.mcse, *found.quantile_mcse])
        yield (estimates - [truth[key] for key in ("mean", "q5", "q95")]) / mcse


def test_the_assignment_gives_the_exact_values(assignment):
    exact = json.loads(shared("courses", "assignment-exact.json").read_text())
    fits = assignment_fits(assignment)
    z = np.abs([row for key, fit in fits.items() for row in errors(fit, exact[key])])
    assert z.shape == (72, 3)
    assert z[:, 0].max() < 4
    # The MCSE of a tail quantile is itself rough, so a few of the 144 may stray further.
    assert np.count_nonzero(z > 4) <= 3 and z.max() < 7
    assert all(fit.verdict.trusted and not fit.divergences.any() for fit in fits.values())


def test_the_assignment_names_its_faults_and_bad_priors(assignment):
    assert [fault.line for fault in assignment.faults] == [9, 12, 13]
    assert str(assignment.slope_prior) == "normal(0, 26.79)"
    for key, fit in assignment_fits(assignment).items():
        bad = {"uncentred": "alpha ~ normal(138, 50)", "gamma": "sigma ~ gamma(1, 1)"}
        named = [finding.text for finding in fit.verdict.findings if finding.kind == "prior"]
        prior = bad.get(key.split("/")[1])
        assert any(prior in text for text in named) if prior else not named


def test_the_assignment_ends_in_a_pdf(assignment):
    pages = pypdf.PdfReader(assignment.folder / "a7.pdf").pages
    text = " ".join(page.extract_text() for page in pages)
    assert text.count("No divergent") == 4
    assert all(word in text for word in ("three mistakes", "forecast", "mu7", "Comparison"))


def test_the_chapters_traces_and_priors(chapter):
    assert chapter.good.verdict.trusted and not chapter.bad.verdict.trusted
    assert "a1 + a2" in chapter.rescued.diagnose()
    for fit in chapter.priors.values():
        expected = [0.887, 1.051, 0.13, -0.14, 0.112]
        assert instan.coef(fit).to_numpy() == pytest.approx(expected, abs=0.012)
    sigmas = {prior: fit["sigma"].mean() for prior, fit in chapter.tighter.items()}
    assert sigmas.pop("dexp(1000)") == pytest.approx(0.09, abs=0.002)
    assert list(sigmas.values()) == pytest.approx([0.11] * 7, abs=0.004)
    assert "prior" in chapter.tighter["dexp(1000)"].verdict.kinds
    assert chapter.n_eff.loc[10:].to_numpy().min() > 400
    assert np.mean(np.abs(chapter.bare["b"]) > 10) == pytest.approx(0.0635, abs=0.012)


def test_the_chapters_comparisons(chapter):
    assert list(chapter.by_psis.index) == list(chapter.by_waic.index) == ["m5.1", "m5.3", "m5.2"]
    assert chapter.by_psis.PSIS.to_numpy() == pytest.approx([125.7, 127.7, 139.2], abs=1)
    assert chapter.by_waic.WAIC.to_numpy() == pytest.approx([125.8, 127.4, 139.2], abs=1)
    bounded, penalty = chapter.legs["br > 0"], chapter.flexibility.pWAIC
    assert stats.skew(bounded["br"]) > 0.5 and stats.skew(bounded["bl"]) < -0.5
    assert penalty["br > 0"] < penalty["free"]


def test_the_chapters_samplers(chapter):
    shares = {island: people / 55 for island, people in chapter.people.items()}
    assert chapter.king.frequencies() == pytest.approx(shares, abs=0.03)
    for draws in (chapter.chain, chapter.globe["x"]):
        assert stats.kstest(draws, stats.beta(7, 4).cdf).statistic < 0.04


def test_the_chapters_figures_can_be_drawn(chapter):
    assert len(chapter.drawn) >= 15
    for figure in chapter.drawn:
        figure.savefig(io.BytesIO(), format="raw", dpi=20)


@pytest.mark.parametrize("page", ["plots.md", "reports.md"])
def test_the_reference_pages_run(page, tmp_path):
    with contextlib.redirect_stdout(None):
        found = run(page, tmp_path)
    assert found.drawn and list(tmp_path.iterdir())


def test_the_tutorial_gives_the_exact_values(tmp_path):
    page = run("tutorial.md", tmp_path)
    alpha, beta = np.meshgrid(np.linspace(-6, 8, 200), np.linspace(-5, 50, 200))
    risks = stats.logistic.cdf(alpha[..., None] + beta[..., None] * page.trial.dose.to_numpy())
    mass = stats.binom.pmf(page.trial.deaths, 5, risks).prod(axis=-1)
    mass *= stats.norm.pdf(alpha, 0, 2) * stats.norm.pdf(beta, 0, 10)
    new = stats.logistic.cdf(alpha + 0.2 * beta)
    slope, risk, everyone = (np.average(x, weights=mass) for x in (beta, new, new**10))
    assert (round(slope), round(10 * risk, 1), round(everyone, 2)) == (8, 8.7, 0.42)  # the prose
    assert [x["beta"].mean() for x in (page.fit, page.book)] == pytest.approx([slope] * 2, abs=0.3)
    assert page.deaths.mean() == pytest.approx(10 * risk, abs=0.12)
    assert instan.PI(page.half, 0.9) == pytest.approx([-0.24, 0.09], abs=0.02)
    assert page.fit.verdict.trusted and "improper" in page.bad.verdict.kinds
    assert len(page.drawn) == 4 and (tmp_path / "trial.html").exists()

"""The explorer in Chromium, as a user drives it."""

import shutil

import numpy as np
import pandas as pd
import pypdf
import pytest
from playwright.sync_api import expect, sync_playwright

import instan
from instan.views.explorer.page import PARTS

QUIET = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync"""
MARKUP = "<img src=x onerror=alert(1)> $$x$$"
MODEL = "name => Bokeh.documents[0].get_model_by_name(name)"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET.split())


@pytest.fixture
def visit(browser, explore):
    """Opens an explorer, and afterwards requires that nothing failed or came from elsewhere."""
    page, faults, requests = browser.new_page(), [], []
    page.set_default_timeout(60_000)
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda request: requests.append(request.url))

    def start(fits):
        page.explorer = explore(fits)
        page.goto(page.explorer.url)
        return page

    yield start
    page.close()
    assert not faults
    assert [x for x in requests if not x.startswith((page.explorer.url, "data:"))] == []


def click(page, *labels):
    for label in labels:
        page.get_by_role("button", name=label, exact=True).last.click()


def peak(page, name):
    data = page.evaluate(f"name => Object.entries(({MODEL})(name).data).map(x => [...x[1]])", name)
    return data[0][np.argmax(data[1])]


def test_the_verdict_leads_to_a_funnel_whose_panels_are_brushed_together(visit, factory):
    fit = factory.sample(seed=1, reparameterize=False)
    page = visit(fit)
    expect(page.get_by_text("tau forms a funnel")).to_be_visible()
    click(page, "Show pairs")
    expect(page.get_by_label("Quantity 3")).to_have_value("log(tau)")
    expect(page.get_by_text(f"divergences ({fit.divergences.sum():,})")).to_be_visible()
    box = page.locator(".bk-events").last.bounding_box()
    page.mouse.move(box["x"] + 80, box["y"] + 0.6 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 20, box["y"] + 0.85 * box["height"], steps=5)
    page.mouse.up()
    page.wait_for_function(f"({MODEL})('pairs').selected.indices.length > 0")
    picked = f"(x => [...x.selected.indices].map(k => x.data.q2[k]))(({MODEL})('pairs'))"
    assert max(page.evaluate(picked)) < np.quantile(fit["log(tau)"], 0.75)
    click(page, "Estimate")
    expect(page.get_by_text("Do not trust fit: see its verdict.")).to_be_visible()


def test_a_prior_is_dragged_and_its_refit_kept_and_exported(visit, factory):
    page = visit(factory.sample(seed=1))
    click(page, "What if")
    expect(page.get_by_text("The refit passed its checks.")).to_be_visible()
    assert peak(page, "refit of theta") == pytest.approx(92, abs=3)
    box = page.locator(".noUi-handle").nth(1).bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(0, box["y"] + 5, steps=8)
    page.mouse.up()
    expect(page.get_by_text("theta ~ normal(100, 1)").first).to_be_visible()
    expect(page.get_by_text("The refit passed its checks.")).to_be_visible()
    assert peak(page, "refit of theta") == pytest.approx(100, abs=1)

    page.get_by_label("Name of the refit").fill("tight")
    click(page, "Send to report", "Keep")
    expect(page.get_by_text("Kept as tight.")).to_be_visible()
    kept = page.explorer.fits["tight"]
    assert "theta ~ normal(100, 1);" in kept.source.code() and kept["theta"].std() < 1.1
    click(page, "Report")
    with page.expect_download() as download:
        page.get_by_role("link", name="PDF").click()
    text = " ".join(x.extract_text() for x in pypdf.PdfReader(download.value.path()).pages)
    assert all(words in text for words in ("What if", "tight", "normal(100, 1)", "Comparison"))


def test_a_typed_fault_is_marked_and_an_endless_refit_is_cancelled(visit, factory):
    page, code = visit(factory.sample(seed=1)), factory.model.code()
    click(page, "What if")
    expect(page.get_by_text("The refit passed its checks.")).to_be_visible()
    (editor := page.locator("textarea")).fill(code.replace("(theta", "(thet"))
    expect(page.get_by_text("Error at line 7, column 15")).to_be_visible()
    assert "gradient" in editor.evaluate("x => getComputedStyle(x).backgroundImage")
    # The density reads the loop's result, or the compiler would drop the loop.
    endless = "real u = 1; while (u > 0) u = 2 + sin(u + tau); target += u;"
    editor.fill(code.replace("model {", "model { " + endless))
    expect(page.get_by_text("Fitting…")).to_be_visible()
    click(page, "Cancel")
    expect(page.get_by_text("Cancelled.")).to_be_visible()
    click(page, "Start again")
    expect(page.get_by_text("The refit passed its checks.")).to_be_visible()


def test_every_screen_draws_and_keeps_users_text_as_text(visit):
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"x": random.normal(size=30), "g": [MARKUP, "b", "c"] * 10})
    frame["y"] = frame.x + random.normal(size=30)
    priors = "a[g] ~ dnorm(0, 1), b ~ dnorm(0, 1)"
    fit = instan.ulam(f"y ~ dnorm(a[g] + b * x, 1), {priors} # {MARKUP}", frame, seed=1)
    page, screens = visit({MARKUP: fit}), [x for kinds in PARTS.values() for x in kinds]
    for part, kinds in PARTS.items():
        click(page, part)
        for kind in kinds:
            click(page, *[kind.title] * (len(kinds) > 1))
            if kind.title == "What if":
                expect(page.get_by_text("The refit passed its checks.")).to_be_visible()
            if kind.is_exhibited:
                expect(page.get_by_text("Sent.")).to_have_count(0)
                click(page, "Send to report")
                expect(page.get_by_text("Sent.")).to_be_visible()
            assert page.locator("img[src=x], mjx-container").count() == 0
    expect(page.get_by_role("link", name=MARKUP)).to_be_visible()
    assert [x.title for x in page.explorer.exhibits] == [x.title for x in screens[:-1]]
    click(page, "Estimate")
    page.get_by_label("An expression").fill("b > 1")
    page.keyboard.press("Enter")
    expect(page.get_by_text(str(fit.probability("b > 1")))).to_be_visible()
    click(page, "Diagnose", "Table")
    page.get_by_label("Search").fill("IMG")
    expect(page.get_by_text("1 of 1 rows")).to_be_visible()
    page.get_by_text(f"a[{MARKUP}]").click()
    expect(page.get_by_label("Quantity or expression")).to_have_value(f"a[{MARKUP}]")


def test_stan_csv_is_explored_and_says_why_it_cannot_be_refitted(visit, factory, tmp_path):
    factory.sample(seed=1).save_csvfiles(tmp_path)
    page = visit(instan.load(tmp_path))
    expect(page.get_by_text("mu[3]")).to_be_visible()
    click(page, "What if")
    expect(page.get_by_text("came without their program")).to_be_visible()

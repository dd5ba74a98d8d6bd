"""Time the explorer in Chromium, from the user's action until the page has drawn the answer.

drag   Moving a prior of the model of `instan demo`. A step waits for the last.
large  Opening each screen for a fit of 10,000 varying effects.
"""

import argparse
import shutil
import statistics
import time

import numpy as np
from playwright.sync_api import sync_playwright

import instan
from instan.cli import demo

QUIET = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync"""
# Press a key on a slider, and wait for new data in the refit's curves and for the next frame.
STEP = """handle => new Promise(done => {
  const models = [...Bokeh.documents[0].all_models];
  const curve = models.filter(x => (x.name ?? "").startsWith("refit of")).at(-1);
  const start = performance.now();
  const drawn = () => {
    curve.properties.data.change.disconnect(drawn);
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
  };
  curve.properties.data.change.connect(drawn);
  handle.dispatchEvent(new KeyboardEvent("keydown", {key: "PageDown", bubbles: true}));
})"""
LARGE = "y ~ dnorm(a[g], sigma), a[g] ~ dnorm(mu, tau), mu ~ dnorm(0, 5), c(tau, sigma) ~ dexp(1)"


def click(page, label):
    page.get_by_role("button", name=label, exact=True).last.click()


def drag(page):
    fit = instan.Model(code=demo.PROGRAM).sample(demo.DATA, seed=1)
    with instan.explore(fit, browser=False, wait=False) as explorer:
        page.goto(explorer.url)
        click(page, "What if")
        times = []
        for handle in range(4):
            for _ in range(5):
                page.get_by_text("The refit passed").wait_for()
                times.append(page.locator(".noUi-handle").nth(handle).evaluate(STEP))
                page.wait_for_timeout(200)
    print(f"{len(times)} moves: median {statistics.median(times):.0f} ms, most {max(times):.0f}")


def large(page):
    random, group = np.random.default_rng(0), np.repeat(np.arange(10_000), 3)
    data = {
        "g": [f"group {k}" for k in group],
        "y": random.normal(random.normal(size=10_000)[group]),
    }
    fit = instan.ulam(LARGE, data, seed=1)
    with instan.explore(fit, browser=False, wait=False) as explorer:
        steps = [
            ("open", lambda: page.goto(explorer.url), "passed its convergence"),
            ("table", lambda: click(page, "Table"), "of 10,003 rows"),
            ("search", lambda: page.get_by_label("Search").fill("p 77"), "of 111 rows"),
            ("chains", lambda: click(page, "Chains"), "chain 4"),
            ("pairs", lambda: click(page, "Pairs"), "Drag over"),
            ("quantity", lambda: click(page, "Estimate"), "ESS_tail"),
            ("forest", lambda: click(page, "Forest"), "Point at one"),
        ]
        for name, act, sign in steps:
            start = time.perf_counter()
            act()
            page.get_by_text(sign).wait_for()
            print(f"{name:10} {time.perf_counter() - start:.2f} s")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    jobs = {"drag": drag, "large": large}
    parser.add_argument("job", choices=jobs)
    job = jobs[parser.parse_args().job]
    with sync_playwright() as playwright:
        path = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=path, args=QUIET.split())
        job(browser.new_page())


if __name__ == "__main__":
    main()

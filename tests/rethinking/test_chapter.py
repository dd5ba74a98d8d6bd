"""The models of a reader's solutions to chapter 9, from their text, against the printed results."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support.shared import shared

from instan.rethinking import (
    data,
    extract_prior,
    extract_samples,
    map2stan,
    precis,
    quap,
    sim,
    standardize,
    ulam,
)

pytestmark = pytest.mark.usefixtures("local_data")


def chapter():
    return shared("courses", "rethinking-chapter-9.txt").read_text()


def model(name):
    return re.search(rf"(?s)\n{re.escape(name)} <- \w+\(\n(alist\(.*?\n\),)", chapter())[1]


def agrees_with_print(fit, call):
    lines = re.search(rf"{re.escape(call)}\n##.*\n((?:##.*\n)+)", chapter())[1].splitlines()
    table = precis(fit, 2)
    assert list(table.index) == [line.split()[1] for line in lines]
    for _, name, *printed in map(str.split, lines):
        mean, sd, low, high, n_eff, _ = map(float, printed)
        error = sd * np.sqrt(1 / n_eff + 1 / table.n_eff[name])
        found = table.loc[name, ["mean", "sd", "5.5%", "94.5%"]].to_numpy()
        assert np.all(abs(found - [mean, sd, low, high]) < error * np.array([4, 5, 10, 10]))


def rugged():
    d = data("rugged").dropna(subset="rgdppc_2000")
    gdp = np.log(d.rgdppc_2000)
    scaled = {"log_gdp_std": gdp / gdp.mean(), "rugged_std": d.rugged / d.rugged.max()}
    return scaled | {"cid": 2 - d.cont_africa}


def divorce():
    d = data("WaffleDivorce")
    names = {"D": "Divorce", "M": "Marriage", "A": "MedianAgeMarriage"}
    return {short: standardize(d[name]) for short, name in names.items()}


@pytest.mark.parametrize("name", ["m.M1Exp", "m.M1Uni"])
def test_ruggedness(name):
    fit = ulam(model(name), data=rugged(), chains=4, cores=4, seed=1)
    agrees_with_print(fit, f"precis({name}, depth = 2)")


@pytest.mark.parametrize("name", ["m.M2Exp", "m.M2Cau"])
def test_ever_tighter_priors(name):
    table = re.search(rf"coeftab\({name[-3:]}list.*\n.*\n((?:##.*\n){{5}})", chapter())[1]
    printed = np.array([line.split()[2:] for line in table.splitlines()], float)
    for power in range(4):
        fit = ulam(model(name), rugged() | {"ScalingFactor": 10, "Mod_Iter": power}, seed=1)
        np.testing.assert_allclose(precis(fit, 2)["mean"], printed[:, power], atol=0.011)


def test_refits_with_other_warm_ups():
    start = {"a": [1, 1], "b": [0, 0], "sigma": 1}
    first = ulam(model("m.M3"), rugged(), start=start, chains=2, cores=2, iter=100, seed=1)
    assert first["sigma"].shape == (100,)
    for warmup in (5, 10, 100, 500, 1000):
        fit = ulam(first, chains=2, cores=2, iter=1000 + warmup, warmup=warmup, start=start, seed=1)
        assert (fit.settings.iter_warmup, fit.num_draws_sampling) == (warmup, 1000)
        if warmup >= 100:
            agrees_with_print(fit, "precis(m.M1Exp, depth = 2)")


def test_a_model_without_a_likelihood():
    arguments = {"iter": 1e4, "chains": 2, "cores": 2, "warmup": 100, "WAIC": False}
    fit = map2stan(model("mp"), {"y": 1}, start={"a": 0, "b": 0}, rng_seed=1, **arguments)
    table = precis(fit)
    np.testing.assert_allclose(table.loc["a", ["mean", "sd", "94.5%"]], [0, 1, 1.598], atol=0.08)
    np.testing.assert_allclose(table.loc["b", ["5.5%", "94.5%"]], [-5.73, 5.73], rtol=0.25)


@pytest.mark.parametrize("name", ["m5.1_stan", "m5.2_stan", "m5.3_stan"])
def test_divorce(name):
    fit = ulam(model(name), divorce(), chains=4, cores=4, log_lik=True, seed=1)
    printed = float(re.findall(rf"## {name} (\S+)", chapter())[1])
    log_lik = extract_samples(fit, clean=False).log_lik
    waic = -2 * (np.log(np.exp(log_lik).mean(0)) - log_lik.var(0)).sum()
    assert abs(waic - printed) < 1
    if name == "m5.3_stan":
        agrees_with_print(fit, "precis(m5.3_stan)")


def test_models_whose_data_were_random():
    random = np.random.default_rng(1)
    y, height = random.normal(1, 2, 10_000), random.normal(10, 2, 100)
    good = ulam(model("m.E6Good"), {"y": y}, chains=2, start={"alpha": 0, "sigma": 1}, seed=1)
    bad = ulam(model("m.E6Bad"), {"y": y}, start={"a1": 0, "a2": 0, "sigma": 1}, seed=1)
    means = good["alpha"].mean(), (bad["a1"] + bad["a2"]).mean()
    np.testing.assert_allclose(means, y.mean(), atol=0.005)
    assert abs(bad["a1"].std() - 10 / np.sqrt(2)) < 0.5

    left, right = random.uniform(0.4, 0.5, 100) * height + random.normal(0, 0.02, (2, 100))
    legs = {"height": height, "leg_left": left, "leg_right": right}
    start = {"a": 10, "bl": 0, "br": 0.1, "sigma": 1}
    for plain, bounded in (("m5.8s", "m5.8s2"), ("m.H4_1", "m.H4_2")):
        free = ulam(model(plain), legs, start=start, seed=1)
        cut = ulam(model(bounded), legs, start=start, constraints={"br": "lower=0"}, seed=1)
        assert free["br"].min() < 0 < cut["br"].min()
        assert abs(cut["bl"].mean() - free["bl"][free["br"] > 0].mean()) < 0.3


def test_the_books_quadratic_estimates():
    estimates = json.loads(shared("courses", "book-estimates.json").read_text())
    people = data("Howell1")
    tight = "height ~ dnorm(mu, sigma), mu ~ dnorm(178, 0.1), sigma ~ dunif(0, 50)"
    fits = {
        "m4.2": quap(tight, people[people.age >= 18]),
        "m5.3": quap(model("m5.3_stan"), divorce()),
    }
    for name, fit in fits.items():
        mode = estimates[name]["recomputed_mode"]
        np.testing.assert_allclose(fit.coef[list(mode)], list(mode.values()), atol=1e-4)


def test_the_assignments_seventh_machine():
    table = data("factory").melt(var_name="machine", value_name="y")
    formula = """
        y ~ dnorm(mu[machine], sigma), mu[machine] ~ dnorm(theta, tau),
        theta ~ dnorm(100, 100), c(tau, sigma) ~ dhalfnorm(0, 50)"""
    fit = ulam(formula, table, seed=1)
    assert abs(fit["sigma"].mean() - 15.252) < 0.25
    new = sim(fit, {"machine": ["V6", "V7"]}, n=40_000, seed=1, new_groups=True)
    spread = np.sqrt(fit["theta"].var() + (fit["tau"] ** 2 + fit["sigma"] ** 2).mean())
    np.testing.assert_allclose(new.mean(0), [fit["mu[V6]"].mean(), fit["theta"].mean()], atol=0.7)
    assert abs(new[:, 1].std() / spread - 1) < 0.05
    assert abs(extract_prior(fit, 20_000, seed=1).tau.mean() - 50 * np.sqrt(2 / np.pi)) < 1


def test_the_manuals_example_runs(capsys):
    page = (Path(__file__).parents[2] / "docs" / "formulas.md").read_text("utf-8")
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], names := {})
    assert "b[Africa]" in capsys.readouterr().out
    assert names["outcomes"].shape == (1000, 3)

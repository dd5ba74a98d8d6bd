"""Write each case's data.json and exact.json: python benchmarks/exact/answers.py [case ...]"""

import json
import sys
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.random import Generator
from quadrature import Case, between, integrate, positive, real, regression
from scipy import special, stats

TOLERANCE = 0.002  # in posterior sds
CASES = {}
normal, student, gamma = stats.norm.logpdf, stats.t.logpdf, stats.gamma.logpdf


def case(build: Callable[[Generator], Case]) -> Callable[[Generator], Case]:
    CASES[build.__name__] = build
    return build


def lognormal(x, mu, sigma):
    return normal(np.log(x), mu, sigma) - np.log(x)


def log_mix(weight, first, second):
    return np.logaddexp(np.log(weight) + first, np.log1p(-weight) + second)


def negative_binomial(count, mean, shape):
    """The log mass, in a form that stays accurate at a huge shape."""
    rising = sum(np.log1p(k / shape) for k in range(count))
    poisson = count * np.log(mean) - special.gammaln(count + 1)
    return poisson + rising - (count + shape) * np.log1p(mean / shape)


@case
def counts(rng):
    exposure = rng.uniform(1, 6, 12).round(1)
    y = rng.poisson(exposure * rng.gamma(10, 0.3, 12))

    def density(mu, cv):
        shape = cv**-2
        lp = sum(negative_binomial(n, mu * e, shape) for n, e in zip(y, exposure, strict=True))
        rate = stats.gamma(shape + y[0], scale=1 / (shape / mu + exposure[0]))
        return lp + lognormal(mu, 1, 1) + normal(cv, 0, 0.5), {"rate[1]": rate}

    axes = {"mu": positive(3, 4), "cv": between(0, 2.5)}
    data = {"J": 12, "y": y, "exposure": exposure}
    return Case(data, axes, density, ["mu", "cv", "rate[1]"], 400)


@case
def nested(rng):
    batches, casks, sigma = 8, 3, 0.4
    y = rng.normal(rng.normal(2, 0.7, (batches, 1)), 0.9, (batches, casks)).round(2)
    means = y.mean(1)

    def density(sd_batch, sd_cask):
        within = sd_cask**2 + sigma**2
        across = sd_batch**2 + within / casks
        grand = across / batches
        lp = -(batches * (casks - 1) * np.log(within) + y.size * y.var(1).mean() / within) / 2
        lp = lp - ((batches - 1) * np.log(across) + batches * means.var() / across) / 2
        lp = lp + normal(y.mean(), 0, np.sqrt(25 + grand)) - sd_batch - sd_cask
        kept = 25 / (25 + grand)
        return lp, {"mu": stats.norm(kept * y.mean(), np.sqrt(kept * grand))}

    batch = np.repeat(np.arange(batches) + 1, casks)
    data = {"B": batches, "C": casks, "batch": batch, "y": y.ravel(), "sigma": sigma}
    axes = {"sd_batch": positive(0.6, 12), "sd_cask": positive(0.7, 12)}
    return Case(data, axes, density, ["mu", "sd_batch", "log(sd_batch)", "sd_cask"], 400)


@case
def level(rng):
    y = rng.normal(1 + rng.normal(0, 0.3, 40).cumsum(), 1).round(2)

    def density(tau, sigma):
        # The Kalman filter.
        lp, mean, variance = normal(tau, 0, 0.5) + lognormal(sigma, 0, 0.5), 0, 9
        for t, v in enumerate(y):
            variance = variance + (tau**2 if t else 0)
            lp = lp + normal(v, mean, np.sqrt(variance + sigma**2))
            gain = variance / (variance + sigma**2)
            mean, variance = mean + gain * (v - mean), gain * sigma**2
        return lp, {"x[40]": stats.norm(mean, np.sqrt(variance))}

    axes = {"tau": positive(0.3, 12), "sigma": positive(1, 3)}
    return Case({"T": 40, "y": y}, axes, density, ["tau", "log(tau)", "sigma", "x[40]"])


@case
def orbit(rng):
    t = (np.arange(14) - 7 + rng.normal(0, 0.04, 14)).round(2)
    v = rng.normal(2.5 * np.sin(2 * np.pi * t / 3.3 + 1), 1).round(2)

    def density(period):
        phase = 2 * np.pi * t / period[:, None]
        lp, (_, b) = regression([np.sin(phase), np.cos(phase)], v, 1, 0, 3)
        return lp - np.log(period), {"b": b}

    axes = {"period": between(1.1, 8)}
    return Case({"N": 14, "t": t, "v": v}, axes, density, ["period", "b"], 10_000)


@case
def conflict(rng):
    y = (9 + rng.standard_t(4, 1)).round(2)

    def density(mu):
        return student(mu, 4, 0, 0.6) + student(y[0], 4, mu), {}

    return Case({"N": 1, "y": y}, {"mu": real(4, 5, 200)}, density, ["mu"], 4000)


@case
def lighthouse(rng):
    y = (np.repeat([-2, 3], [2, 3]) + rng.normal(0, 0.3, 5)).round(2)

    def density(position, distance):
        lp = sum(stats.cauchy.logpdf(v, position, distance) for v in y)
        return lp + normal(position, 0, 10) + lognormal(distance, 0, 1), {}

    axes = {"position": real(2, 2, 50), "distance": positive(1, 6)}
    return Case({"N": 5, "y": y}, axes, density, ["position", "log(distance)"], 400)


@case
def loading(rng):
    x, y = rng.normal(np.outer([1, 0.7], rng.normal(size=40)), 0.6).round(2)

    def density(first, second):
        total = 0.36 + first**2 + second**2
        explained = first**2 * (x @ x) + 2 * first * second * (x @ y) + second**2 * (y @ y)
        lp = explained / (2 * 0.36 * total) - 20 * np.log(total)
        score = stats.norm((first * x[0] + second * y[0]) / total, np.sqrt(0.36 / total))
        return lp + normal(first, 0.6) + normal(second), {"score[1]": score}

    axes = {"lambda[1]": real(0, 1, 3), "lambda[2]": real(0, 1, 3)}
    return Case({"N": 40, "x": x, "y": y}, axes, density, [*axes, "score[1]"], 300)


@case
def cubic(rng):
    y = rng.normal(1.2, 0.4, 6).round(2)

    def density(x, sigma):
        lp = sum(normal(v, x**3 - 3 * x, sigma) for v in y)
        return lp + normal(x, 0, 2) + lognormal(sigma, -1, 0.5), {}

    axes = {"x": real(1, 2, 4), "sigma": positive(0.4, 3)}
    return Case({"N": 6, "y": y}, axes, density, ["x", "sigma"], 700)


@case
def remote(rng):
    x = np.arange(-10.0, 91, 2)

    def peak(centre):
        return np.exp(-0.5 * ((x - centre) / 3) ** 2)

    y = rng.normal(1.8 * peak(3) + 3 * peak(62), 0.5).round(2)

    def density(centre):
        lp, (height,) = regression([peak(centre[:, None])], y, 0.5, 0, 3)
        return lp + normal(centre, 40, 20), {"height": height}

    axes = {"centre": real(60, 10, 150)}
    return Case({"N": len(x), "x": x, "y": y}, axes, density, ["centre", "height"], 4000)


@case
def twins(rng):
    y = rng.normal(np.repeat([-1, 1.4], 15), 1).round(2)

    def density(total, gap, sigma):
        high, low = (total + gap) / 2, (total - gap) / 2
        lp = normal(high, 0, 3) + normal(low, 0, 3) + lognormal(sigma, 0, 0.5)
        for v in y:
            lp += np.logaddexp(normal(v, high, sigma), normal(v, low, sigma))
        return lp, {}

    axes = {
        "mu[1] + mu[2]": real(2 * y.mean(), 0.3, 5),
        "abs(mu[1] - mu[2])": lambda widen, u: real(0, 3, 6)(widen, (u + 1) / 2),
        "sigma": positive(1.4, 1.3, 0.3),
    }
    return Case({"N": 30, "y": y}, axes, density, list(axes), 80)


@case
def lopsided(rng):
    y = rng.normal(np.repeat([-2, 2], [19, 21]), 1).round(2)

    def density(first, second):
        lp = sum(log_mix(0.3, normal(v, first), normal(v, second)) for v in y)
        return lp + normal(first, 0, 5) + normal(second, 0, 5), {}

    axes = {"mu[1]": real(0, 3, 5), "mu[2]": real(0, 3, 5)}
    return Case({"N": 40, "y": y}, axes, density, list(axes), 300)


@case
def slab(rng):
    y = rng.normal([2.5, 5, -4, 0, 0, 0, 0, 0, 0, 0], 1).round(2)

    def density(w, first):
        lp = sum(log_mix(w, normal(v, 0, 10**0.5), normal(v, 0, 1.01**0.5)) for v in y[1:])
        lp = lp + log_mix(w, normal(first, 0, 3), normal(first, 0, 0.1)) + normal(y[0], first)
        return lp + stats.beta.logpdf(w, 2, 4), {}

    axes = {"w": between(0, 1), "beta[1]": real(0, 0.2, 10)}
    return Case({"J": 10, "y": y}, axes, density, list(axes), 300)


@case
def growth(rng):
    t = np.arange(1.0, 11)

    def curve(time, capacity, r, start):
        return -np.log(np.exp(-r * time) / start - np.expm1(-r * time) / capacity)

    y = rng.lognormal(curve(t, 150, 0.42, 2), 0.15).round(2)

    def density(capacity, r, start):
        lp = lognormal(capacity, 5, 2) + lognormal(r, -1, 1) + lognormal(start, 0, 1)
        for time, v in zip(t, y, strict=True):
            lp -= ((np.log(v) - curve(time, capacity, r, start)) / 0.15) ** 2 / 2
        return lp, {}

    axes = {
        "capacity": positive(150, 12),
        "r": positive(0.38, 0.8, 0.15),
        "start": positive(2.4, 1.1, 0.15),
    }
    return Case({"N": 10, "t": t, "y": y}, axes, density, ["log(capacity)", "r", "start"], 80)


@case
def decay(rng):
    t = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12])
    y = rng.normal(4 * np.exp(-0.2 * t) + 3 * np.exp(-0.8 * t), 0.25).round(2)

    def density(slow, extra):
        columns = [np.exp(-rate[..., None] * t) for rate in (slow, slow + extra)]
        lp, (first, _) = regression(columns, y, 0.25, 4, 3)
        return lp + lognormal(slow, -1.5, 1) + lognormal(extra, 0, 1.5), {"a[1]": first}

    axes = {"slow": positive(0.25, 6), "extra": positive(0.7, 9)}
    return Case({"N": 10, "t": t, "y": y}, axes, density, ["slow", "log(extra)", "a[1]"])


@case
def separation(rng):
    x = np.sort(rng.normal(size=20)).round(2)
    y = (x > 0.3).astype(int)

    def density(a, b):
        lp = sum(special.log_expit((2 * k - 1) * (a + b * v)) for v, k in zip(x, y, strict=True))
        return lp + normal(a, 0, 5) + student(b, 7, 0, 5), {}

    axes = {"a": real(-2, 3, 30), "b": real(8, 4, 400)}
    return Case({"N": 20, "x": x, "y": y}, axes, density, ["a", "b"])


@case
def dispersion(rng):
    y = rng.poisson(rng.gamma(8, 0.5, 25))

    def density(mu, phi):
        lp = sum(negative_binomial(n, mu, phi) for n in y)
        return lp + lognormal(mu, 1, 2) + gamma(phi, 0.01, scale=100), {}

    axes = {"mu": positive(4, 3), "phi": positive(15, 7)}
    return Case({"N": 25, "y": y}, axes, density, ["mu", "log(phi)"])


@case
def freedom(rng):
    y = rng.standard_t(3, 40).round(2)

    def density(nu, sigma):
        lp = sum(student(v, nu, 0, sigma) for v in y)
        return lp + gamma(nu, 2, scale=10) - sigma, {}

    axes = {"nu": positive(8, 5), "sigma": positive(1, 3)}
    return Case({"N": 40, "y": y}, axes, density, ["nu", "log(nu)", "sigma"])


@case
def floods(rng):
    y = stats.genpareto.ppf(rng.uniform(size=30), -0.2, scale=2).round(2)

    def density(sigma, xi):
        lp = sum(stats.genpareto.logpdf(v, xi, scale=sigma) for v in y)
        return lp + lognormal(sigma, 0, 1) + normal(xi, 0, 0.3), {}

    axes = {"sigma": positive(2, 2), "xi": real(-0.1, 0.4, 1.6)}
    return Case({"N": 30, "y": y}, axes, density, list(axes), 400)


@case
def product(rng):
    y = rng.poisson(36, 30)

    def density(detection):
        shape, rate = 1.5 + y.sum(), 0.01 + len(y) * detection
        lp = y.sum() * np.log(detection) - shape * np.log(rate)
        abundance = stats.gamma(shape, scale=1 / rate)
        return lp + stats.beta.logpdf(detection, 1.5, 2), {"abundance": abundance}

    axes = {"detection": between(0, 1)}
    return Case({"N": 30, "y": y}, axes, density, ["detection", "abundance"], 10_000)


@case
def change(rng):
    t = np.sort(np.append(rng.uniform(0, 8, 24), rng.uniform(8, 20, 12))).round(2)

    def density(when):
        early = np.searchsorted(t, when)
        lp, rates = 0, {}
        for name, events, span in [("before", early, when), ("after", len(t) - early, 20 - when)]:
            lp = lp + special.gammaln(2 + events) - (2 + events) * np.log1p(span)
            rates[name] = stats.gamma(2 + events, scale=1 / (1 + span))
        return lp, rates

    # Every event falls on a cell's edge, so no cell holds a jump.
    axes = {"when": between(0, 20)}
    return Case({"N": 36, "T": 20, "t": t}, axes, density, ["when", "before", "after"], 10_000)


def simulate(name: str) -> Case:
    return CASES[name](np.random.default_rng(zlib.crc32(name.encode())))


def write(name: str) -> None:
    """Write a case's files, if a finer and wider grid confirms its answers."""
    posterior = simulate(name)
    rough, exact = integrate(posterior, 1, 1), integrate(posterior, 2, 1.5)
    shift = np.max([abs(s[k] - rough[e][k]) / s["sd"] for e, s in exact.items() for k in s])
    print(f"{name:12} moved by {shift:.5f} sd")
    if not shift < TOLERANCE:
        raise SystemExit(f"{name} has not converged: give it more cells or wider axes.")
    rounded = {e: {k: float(f"{v:.6g}") for k, v in s.items()} for e, s in exact.items()}
    folder = Path(__file__).parent / name
    (folder / "data.json").write_text(json.dumps(posterior.data, default=np.ndarray.tolist) + "\n")
    (folder / "exact.json").write_text(json.dumps(rounded, indent=1) + "\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        write(name)

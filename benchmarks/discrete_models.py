"""A dozen classic models with discrete parameters: as one says them, summed by hand, and in JAGS.

The forms by hand are the fastest that are in common use: running sums for the change point, the
chi recursion for capture histories, `hmm_marginal` for the hidden Markov model. All data but the
coal-mining counts (Jarrett, 1979) are simulated.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

COAL = (
    "45410434063340263354531441553425223421322111130010110031"
    "03220111010100021000110233112111124200014000100000100101"
)
Simulation = Callable[[np.random.Generator, int], dict[str, Any]]


class Classic(NamedTuple):
    simulate: Simulation  # of so many rows
    rows: int
    data: str
    continuous: str
    priors: str
    discrete: str
    said: str
    by_hand: str
    jags: str
    monitors: tuple[str, ...]
    # Values from which JAGS can start, given the data.
    start: Callable[[dict[str, Any]], dict[str, Any]] = lambda data: {}

    def code(self, by_hand: bool = False) -> str:
        discrete, model = ("", self.by_hand) if by_hand else (self.discrete, self.said)
        return (
            f"data {{ {self.data} }}\nparameters {{ {self.continuous} {discrete} }}\n"
            f"model {{ {self.priors} {model} }}"
        )


def _chances(*names: str) -> str:
    return " ".join(f"real<lower=0, upper=1> {name};" for name in names)


def _coal(rng, n):
    counts = rng.poisson(np.where(np.arange(n) < 0.4 * n, 3, 1))
    return {"N": n, "y": np.array([*map(int, COAL)]) if n == len(COAL) else counts}


def _mixture(rng, n):
    return {"N": n, "K": 3, "y": rng.normal(rng.choice([-3, 0, 3.5], n, p=[0.3, 0.45, 0.25]))}


def _raters(rng, n):
    truth = rng.binomial(1, 0.35, (n, 1))
    hits = np.where(truth, [0.9, 0.8, 0.7, 0.85, 0.75], [0.1, 0.2, 0.15, 0.3, 0.05])
    return {"N": n, "J": 5, "y": rng.binomial(1, hits)}


def _occupancy(rng, n):
    x = rng.normal(size=n)
    return {"N": n, "J": 4, "x": x, "y": rng.binomial(4, 0.3 * rng.binomial(1, expit(0.3 + x)))}


def _abundance(rng, n):
    y = rng.binomial(rng.poisson(5, (n, 1)), 0.4, (n, 3))
    return {"N": n, "J": 3, "most": 40, "y": y, "least": y.max(axis=1)}


def _captures(rng, n, occasions=7):
    first, times = rng.integers(1, occasions, n), np.arange(1, occasions + 1)
    alive = (times >= first[:, None]) & (times < (first + rng.geometric(0.3, n))[:, None])
    y = rng.binomial(1, np.where(times == first[:, None], 1, 0.5 * alive))
    return {"N": n, "T": occasions, "y": y, "first": first, "last": (y * times).max(axis=1)}


def _markov(rng, n):
    state = np.cumsum(rng.random(n) < 0.1) % 2
    return {"N": n, "y": rng.normal(2.0 * state)}


def _cats(rng, n):
    cat, missing = rng.binomial(1, 0.5, n), rng.random(n) < 0.2
    notes, place = rng.poisson(np.exp(5 - 3 * cat) / 20), np.cumsum(missing) * missing
    return {"N": n, "M": missing.sum(), "notes": notes, "cat": cat * ~missing, "place": place}


def _classes(rng, n):
    groups = n // 5
    group = rng.permutation(np.arange(n) % groups) + 1
    means = rng.choice([0, 1.2], groups, p=[0.6, 0.4])
    return {"N": n, "G": groups, "group": group, "y": rng.normal(means[group - 1])}


def _inflated(rng, n):
    x = rng.normal(size=n)
    return {"N": n, "x": x, "y": rng.poisson(np.exp(0.3 + 0.5 * x)) * rng.binomial(1, 0.7, n)}


def _closed(rng, n):
    return {"N": n, "J": 5, "y": rng.binomial(5, 0.2 * rng.binomial(1, 0.4, n))}


def _seasons(rng, n, seasons=6):
    z = [rng.binomial(1, 0.5, n)]
    for _ in range(seasons - 1):
        z.append(rng.binomial(1, np.where(z[-1], 0.8, 0.15)))
    return {"N": n, "T": seasons, "J": 3, "y": rng.binomial(3, 0.4 * np.array(z).T)}


def _present(data):
    return {"z": np.ones(data["N"], int)}


def _alive(data):
    return {"z": np.where(np.arange(1, data["T"] + 1) > data["first"][:, None], 1, np.nan)}


# JAGS has no ordered vector. Sorting independent draws gives the same prior.
def _sorted(count: str) -> str:
    return f"for (k in 1:{count}) {{ raw[k] ~ dnorm(0, 0.04) }} mu <- sort(raw) sigma ~ dexp(1)"


MODELS = {
    "coal-mining change point": Classic(
        _coal,
        112,
        "int N; array[N] int y;",
        "real<lower=0> early; real<lower=0> late;",
        "early ~ exponential(1); late ~ exponential(1);",
        "int<lower=1, upper=N> change;",
        "for (n in 1:N) y[n] ~ poisson(n < change ? early : late);",
        """vector[N + 1] before; vector[N + 1] after; before[1] = 0; after[1] = 0;
        for (n in 1:N) {
          before[n + 1] = before[n] + poisson_lpmf(y[n] | early);
          after[n + 1] = after[n] + poisson_lpmf(y[n] | late);
        }
        target += log_sum_exp(after[N + 1] + before[1:N] - after[1:N]);""",
        """early ~ dexp(1) late ~ dexp(1) change ~ dcat(rep(1, N))
        for (n in 1:N) { y[n] ~ dpois(ifelse(n < change, early, late)) }""",
        ("early", "late"),
    ),
    "mixture of three normals": Classic(
        _mixture,
        500,
        "int N; int K; vector[N] y;",
        "simplex[K] share; ordered[K] mu; real<lower=0> sigma;",
        "mu ~ normal(0, 5); sigma ~ exponential(1);",
        "array[N] int<lower=1, upper=K> z;",
        "z ~ categorical(share); y ~ normal(mu[z], sigma);",
        """for (n in 1:N) {
          vector[K] lp = log(share);
          for (k in 1:K) lp[k] += normal_lpdf(y[n] | mu[k], sigma);
          target += log_sum_exp(lp);
        }""",
        f"""{_sorted("K")} share ~ ddirch(rep(1, K))
        for (n in 1:N) {{ z[n] ~ dcat(share) y[n] ~ dnorm(mu[z[n]], 1 / sigma^2) }}""",
        ("share", "mu", "sigma"),
        lambda data: {"raw": np.array([-3.0, 0, 3])},
    ),
    "raters of unknown accuracy": Classic(
        _raters,
        500,
        "int N; int J; array[N, J] int y;",
        f"{_chances('share')} array[2] vector<lower=0, upper=1>[J] yes;",
        "yes[1] ~ beta(1, 4); yes[2] ~ beta(4, 1);",
        "array[N] int<lower=0, upper=1> z;",
        "z ~ bernoulli(share); for (n in 1:N) y[n] ~ bernoulli(yes[z[n] + 1]);",
        """for (n in 1:N)
          target += log_mix(share, bernoulli_lpmf(y[n] | yes[2]),
                            bernoulli_lpmf(y[n] | yes[1]));""",
        """share ~ dbeta(1, 1) for (j in 1:J) { yes[1, j] ~ dbeta(1, 4) yes[2, j] ~ dbeta(4, 1) }
        for (n in 1:N) { z[n] ~ dbern(share)
          for (j in 1:J) { y[n, j] ~ dbern(yes[z[n] + 1, j]) } }""",
        ("share", "yes"),
    ),
    "occupancy": Classic(
        _occupancy,
        400,
        "int N; int J; vector[N] x; array[N] int y;",
        f"real a; real b; {_chances('p')}",
        "a ~ normal(0, 2); b ~ normal(0, 2);",
        "array[N] int<lower=0, upper=1> z;",
        "z ~ bernoulli_logit(a + b * x); for (n in 1:N) y[n] ~ binomial(J, z[n] * p);",
        """for (n in 1:N) {
          real present = log_inv_logit(a + b * x[n]) + binomial_lpmf(y[n] | J, p);
          target += y[n] > 0 ? present : log_sum_exp(present, log1m_inv_logit(a + b * x[n]));
        }""",
        """a ~ dnorm(0, 0.25) b ~ dnorm(0, 0.25) p ~ dbeta(1, 1)
        for (n in 1:N) { z[n] ~ dbern(ilogit(a + b * x[n])) y[n] ~ dbin(z[n] * p, J) }""",
        ("a", "b", "p"),
        _present,
    ),
    "N-mixture": Classic(
        _abundance,
        150,
        "int N; int J; int most; array[N, J] int y; array[N] int least;",
        f"real<lower=0> rate; {_chances('p')}",
        "rate ~ exponential(0.2);",
        "array[N] int<lower=0, upper=most> z;",
        "z ~ poisson(rate); for (n in 1:N) y[n] ~ binomial(z[n], p);",
        """for (n in 1:N) {
          vector[most - least[n] + 1] lp;
          for (k in least[n]:most)
            lp[k - least[n] + 1] = poisson_lpmf(k | rate) + binomial_lpmf(y[n] | k, p);
          target += log_sum_exp(lp);
        }""",
        """rate ~ dexp(0.2) p ~ dbeta(1, 1)
        for (n in 1:N) { z[n] ~ dpois(rate) for (j in 1:J) { y[n, j] ~ dbin(p, z[n]) } }""",
        ("rate", "p"),
        lambda data: {"z": data["least"] + 1},
    ),
    "Cormack-Jolly-Seber": Classic(
        _captures,
        300,
        "int N; int T; array[N, T] int y; array[N] int first; array[N] int last;",
        _chances("phi", "p"),
        "",
        "array[N, T] int<lower=0, upper=1> z;",
        """for (n in 1:N) for (t in 1:T) {
          if (t <= first[n]) z[n, t] ~ bernoulli(t == first[n]);
          else { z[n, t] ~ bernoulli(phi * z[n, t - 1]); y[n, t] ~ bernoulli(p * z[n, t]); }
        }""",
        """vector[T] chi; chi[T] = 1;
        for (back in 1:T - 1) chi[T - back] = 1 - phi + phi * (1 - p) * chi[T - back + 1];
        for (n in 1:N) {
          for (t in first[n] + 1:last[n]) target += log(phi) + bernoulli_lpmf(y[n, t] | p);
          target += log(chi[last[n]]);
        }""",
        """phi ~ dbeta(1, 1) p ~ dbeta(1, 1)
        for (n in 1:N) { z[n, first[n]] <- 1 for (t in (first[n] + 1):T) {
          z[n, t] ~ dbern(phi * z[n, t - 1]) y[n, t] ~ dbern(p * z[n, t]) } }""",
        ("phi", "p"),
        _alive,
    ),
    "hidden Markov model": Classic(
        _markov,
        500,
        "int N; vector[N] y;",
        "array[2] simplex[2] move; ordered[2] mu; real<lower=0> sigma;",
        "mu ~ normal(0, 5); sigma ~ exponential(1);",
        "array[N] int<lower=1, upper=2> z;",
        """z[1] ~ discrete_range(1, 2); for (n in 2:N) z[n] ~ categorical(move[z[n - 1]]);
        y ~ normal(mu[z], sigma);""",
        """matrix[2, N] lp;
        for (n in 1:N) for (k in 1:2) lp[k, n] = normal_lpdf(y[n] | mu[k], sigma);
        target += hmm_marginal(lp, [move[1]', move[2]'], [0.5, 0.5]');""",
        f"""{_sorted("2")} for (k in 1:2) {{ move[k, 1:2] ~ ddirch(c(1, 1)) }} z[1] ~ dcat(c(1, 1))
        for (n in 2:N) {{ z[n] ~ dcat(move[z[n - 1], ]) }}
        for (n in 1:N) {{ y[n] ~ dnorm(mu[z[n]], 1 / sigma^2) }}""",
        ("move", "mu", "sigma"),
        lambda data: {"raw": np.array([0.0, 2])},
    ),
    "cats, some unobserved": Classic(
        _cats,
        500,
        "int N; int M; array[N] int notes; array[N] int cat; array[N] int place;",
        f"real a; real b; {_chances('k')}",
        "a ~ normal(0, 1); b ~ normal(0, 0.5); k ~ beta(2, 2);",
        "array[M] int<lower=0, upper=1> unseen;",
        """for (n in 1:N) {
          int has = place[n] > 0 ? unseen[place[n]] : cat[n];
          has ~ bernoulli(k); notes[n] ~ poisson_log(a + b * has);
        }""",
        """for (n in 1:N) {
          if (place[n] > 0)
            target += log_mix(k, poisson_log_lpmf(notes[n] | a + b),
                              poisson_log_lpmf(notes[n] | a));
          else target += bernoulli_lpmf(cat[n] | k) + poisson_log_lpmf(notes[n] | a + b * cat[n]);
        }""",
        """a ~ dnorm(0, 1) b ~ dnorm(0, 4) k ~ dbeta(2, 2)
        for (n in 1:N) { has[n] ~ dbern(k) notes[n] ~ dpois(exp(a + b * has[n])) }""",
        ("a", "b", "k"),
    ),
    "a class for each group": Classic(
        _classes,
        1000,
        "int N; int G; array[N] int group; vector[N] y;",
        "simplex[2] share; ordered[2] mu; real<lower=0> sigma;",
        "mu ~ normal(0, 5); sigma ~ exponential(1);",
        "array[G] int<lower=1, upper=2> z;",
        "z ~ categorical(share); y ~ normal(mu[z[group]], sigma);",
        """array[G] vector[2] lp = rep_array(log(share), G);
        for (n in 1:N) for (k in 1:2) lp[group[n], k] += normal_lpdf(y[n] | mu[k], sigma);
        for (g in 1:G) target += log_sum_exp(lp[g]);""",
        f"""{_sorted("2")} share ~ ddirch(c(1, 1)) for (g in 1:G) {{ z[g] ~ dcat(share) }}
        for (n in 1:N) {{ y[n] ~ dnorm(mu[z[group[n]]], 1 / sigma^2) }}""",
        ("share", "mu", "sigma"),
        lambda data: {"raw": np.array([0.0, 1])},
    ),
    "zero-inflated counts": Classic(
        _inflated,
        500,
        "int N; vector[N] x; array[N] int y;",
        f"real a; real b; {_chances('p')}",
        "a ~ normal(0, 2); b ~ normal(0, 2);",
        "array[N] int<lower=0, upper=1> z;",
        "z ~ bernoulli(p); for (n in 1:N) y[n] ~ poisson(z[n] * exp(a + b * x[n]));",
        """for (n in 1:N) {
          real working = log(p) + poisson_log_lpmf(y[n] | a + b * x[n]);
          target += y[n] > 0 ? working : log_sum_exp(working, log1m(p));
        }""",
        """a ~ dnorm(0, 0.25) b ~ dnorm(0, 0.25) p ~ dbeta(1, 1)
        for (n in 1:N) { z[n] ~ dbern(p) y[n] ~ dpois(z[n] * exp(a + b * x[n])) }""",
        ("a", "b", "p"),
        _present,
    ),
    "closed population, augmented": Classic(
        _closed,
        500,
        "int N; int J; array[N] int y;",
        _chances("omega", "p"),
        "",
        "array[N] int<lower=0, upper=1> z;",
        "z ~ bernoulli(omega); for (n in 1:N) y[n] ~ binomial(J, z[n] * p);",
        """for (n in 1:N) {
          real exists = log(omega) + binomial_lpmf(y[n] | J, p);
          target += y[n] > 0 ? exists : log_sum_exp(exists, log1m(omega));
        }""",
        """omega ~ dbeta(1, 1) p ~ dbeta(1, 1)
        for (n in 1:N) { z[n] ~ dbern(omega) y[n] ~ dbin(z[n] * p, J) }""",
        ("omega", "p"),
        _present,
    ),
    "occupancy over seasons": Classic(
        _seasons,
        200,
        "int N; int T; int J; array[N, T] int y;",
        _chances("psi", "stay", "arrive", "p"),
        "",
        "array[N, T] int<lower=0, upper=1> z;",
        """for (n in 1:N) for (t in 1:T) {
          z[n, t] ~ bernoulli(t == 1 ? psi : z[n, t - 1] ? stay : arrive);
          y[n, t] ~ binomial(J, z[n, t] * p);
        }""",
        """for (n in 1:N) {
          real empty = 1 - psi; real held = psi;
          for (t in 1:T) {
            if (t > 1) {
              real before = held;
              held = before * stay + empty * arrive;
              empty = before * (1 - stay) + empty * (1 - arrive);
            }
            held *= exp(binomial_lpmf(y[n, t] | J, p)); empty *= y[n, t] == 0;
          }
          target += log(empty + held);
        }""",
        """psi ~ dbeta(1, 1) stay ~ dbeta(1, 1) arrive ~ dbeta(1, 1) p ~ dbeta(1, 1)
        for (n in 1:N) {
          z[n, 1] ~ dbern(psi)
          for (t in 2:T) { z[n, t] ~ dbern(ifelse(z[n, t - 1], stay, arrive)) }
          for (t in 1:T) { y[n, t] ~ dbin(z[n, t] * p, J) }
        }""",
        ("psi", "stay", "arrive", "p"),
        lambda data: {"z": np.ones_like(data["y"])},
    ),
}


def jags_data(data: dict[str, Any]) -> dict[str, Any]:
    """JAGS takes an unobserved value as NA."""
    if "place" in data:
        return data | {"has": np.where(data["place"] > 0, np.nan, data["cat"])}
    return data

"""Random programs with discrete parameters, and their sums by brute force.

Each term is made twice from the same choices: as Stan, in one of many spellings, and as NumPy over
all the combinations of values at once. The gradient is by complex steps, which lose no digits.
"""

import itertools
import math
import random
from typing import NamedTuple

import numpy as np
from scipy import special

import instan
from instan.results.quantities.categories import averaged

N, G = 3, 2
MOST_COMBINATIONS = 6_000
SHAPES = {"z": (N,), "w": (N,), "u": (G,), "h": (G, N), "s": (), "r": ()}
SIZES = {(N,): "array[N] ", (G,): "array[G] ", (G, N): "array[G, N] ", (): ""}


class Read(NamedTuple):
    """A whole number that a term reads in row n of group i. NumPy counts both from 0."""

    needs: str
    stan: str
    numpy: object
    first: int = 1  # of the rows that may read it
    vector: str = ""  # all the rows at once


READS = [
    *[Read("z", "z[n]", lambda v, n, i: v["z"][n], vector="z")] * 4,
    *[Read("z", "z[n - 1]", lambda v, n, i: v["z"][n - 1], 2)] * 2,
    Read("z", "z[n - 2]", lambda v, n, i: v["z"][n - 2], 3),
    Read("z", "(n > 1 ? z[n - 1] : 1)", lambda v, n, i: v["z"][n - 1] if n else 1),
    Read("z", "(n < N ? z[n + 1] : 0)", lambda v, n, i: v["z"][n + 1] if n < N - 1 else 0),
    Read("z", "z[p[n]]", lambda v, n, i: v["z"][v["p"][n] - 1], vector="z[p]"),
    Read("z", "z[N + 1 - n]", lambda v, n, i: v["z"][N - 1 - n]),
    *[Read("w", "w[n]", lambda v, n, i: v["w"][n], vector="w")] * 4,
    Read("w", "w[n - 1]", lambda v, n, i: v["w"][n - 1], 2),
    *[Read("u", "u[g[n]]", lambda v, n, i: v["u"][v["g"][n] - 1], vector="u[g]")] * 3,
    *[Read("u", "u[i]", lambda v, n, i: v["u"][i])] * 2,
    Read("u", "(m[n] ? u[m[n]] : 1)", lambda v, n, i: v["u"][v["m"][n] - 1] if v["m"][n] else 1),
    Read("u", "u[2]", lambda v, n, i: v["u"][1]),
    Read("u", "max(u)", lambda v, n, i: v["u"].max(axis=0)),
    *[Read("h", "h[i, n]", lambda v, n, i: v["h"][i, n])] * 4,
    *[Read("h", "h[i][n - 1]", lambda v, n, i: v["h"][i, n - 1], 2)] * 2,
    Read("h", "h[g[n], n]", lambda v, n, i: v["h"][v["g"][n] - 1, n]),
    Read("h", "h[i, p[i]]", lambda v, n, i: v["h"][i, v["p"][i] - 1]),
    Read("s", "s", lambda v, n, i: v["s"]),
    *[Read("s", "(n < s)", lambda v, n, i: 1 * (n + 1 < v["s"]))] * 2,
    Read("s", "(s - 1 <= p[n])", lambda v, n, i: 1 * (v["s"] - 1 <= v["p"][n])),
    Read("r", "r", lambda v, n, i: v["r"]),
    Read("r", "(r >= n)", lambda v, n, i: 1 * (v["r"] >= n + 1)),
]


def _logistic(x):
    return 1 / (1 + np.exp(-x))


def _binomial(y, trials, chance):
    ways = special.comb(trials, y)
    with np.errstate(all="ignore"):
        kernel = y * np.log(chance) + (trials - y) * np.log(1 - chance)
        return np.where(ways > 0, np.log(ways) + kernel, -np.inf)


# A variate, a family and its arguments in Stan; and the log density, given mu and the first read k.
FAMILIES = [
    ("y{n}", "normal", "{mu}, 1", lambda y, c, mu, k: -((y - mu) ** 2 + math.log(2 * np.pi)) / 2),
    ("c{n}", "poisson_log", "{mu}", lambda y, c, mu, k: c * mu - np.exp(mu) - math.lgamma(c + 1)),
    ("c{n}", "bernoulli_logit", "{mu}", lambda y, c, mu, k: np.log(_logistic((2 * c - 1) * mu))),
    (
        "c{n}",
        "binomial",
        "{k}, inv_logit({mu})",
        lambda y, c, mu, k: _binomial(c, k, _logistic(mu)),
    ),
]

FUNCTIONS = """
  real mean_of(int k, real l, vector a, real b) { return a[k + 2] + b * l / 2; }
  real early(int k, real l, vector a, real b) {
    if (k == 0) return a[2] + b * l / 2;
    real slope = b * l / 2;
    return a[k + 2] + slope;
  }
"""


class Term:
    """y[n] ~ family(a[k + 2] + b * l / 2 + x[n]), for two reads k and l."""

    def __init__(self, rng, names, number):
        reads = [read for read in READS if read.needs in names]
        self.k = rng.choice(reads)
        self.l = rng.choice([*reads, *[Read("", "1", lambda v, n, i: 1, vector="ones")] * 12])
        self.first = max(self.k.first, self.l.first)
        self.grouped = any("[i" in read.stan for read in (self.k, self.l))
        self.family = rng.choice(FAMILIES)
        self.ends = rng.choice(["", "", "", "", "before", "after"]) if "s" in names else ""
        self.skips = rng.random() < 0.15
        self.number, self.rng = number, rng

    def numpy(self, v, a, b):
        total = 0
        for i, n in itertools.product(range(G if self.grouped else 1), range(self.first - 1, N)):
            if self.skips and not v["m"][n]:
                continue
            k, other = (read.numpy(v, n, i) for read in (self.k, self.l))
            term = self.family[3](v["y"][n], v["c"][n], a[k + 1] + b * other / 2 + v["x"][n], k)
            if self.ends:
                term = np.where((n + 1 <= v["s"]) == (self.ends == "before"), term, 0)
            total = total + term
        return total

    def rows(self, body, ends=True):
        first, last = self.first, "N"
        if ends and self.ends == "after":
            first = "s + 1" if first == 1 else f"max(s + 1, {first})"
        if ends and self.ends == "before":
            last = "s"
        skip = "if (m[n] == 0) continue; " * (ends and self.skips)
        loop = f"for (n in {first}:{last}) {{ {skip}{body} }}"
        return f"for (i in 1:G) {loop}" if self.grouped else loop

    def said(self, mu, n="[n]", k=None):
        variate, family, arguments, _ = self.family
        variate, arguments = variate.format(n=n), arguments.format(mu=mu, k=k or self.k.stan)
        if self.rng.random() < 0.6:
            return f"{variate} ~ {family}({arguments});"
        suffix = self.rng.choice(["lp", "lup"]) + ("df" if family == "normal" else "mf")
        return f"target += {family}_{suffix}({variate} | {arguments});"

    def stan(self):
        """Text for the functions, the transformed parameters and the model."""
        k, other, rows, said = self.k.stan, self.l.stan, self.rows, self.said
        mu, t = f"a[{k} + 2] + b * {other} / 2 + x[n]", f"t{self.number}"
        cell = f"{t}[i, n]" if self.grouped else f"{t}[n]"
        array = f"array[G] vector[N] {t};" if self.grouped else f"vector[N] {t};"
        filling = rows(f"{cell} = {mu};", ends=False)
        model = [
            rows(said(mu)),
            rows(f"int j = {k}; real mu = a[j + 2]; mu += b * {other} / 2; {said('mu + x[n]')}"),
            f"real {t}; " + rows(f"{t} = {mu}; {said(t)}"),
            f"{array} {filling} {rows(said(cell))}",
            f"{array} "
            + rows(f"{cell} = x[n]; {cell} += mean_of({k}, {other}, a, b); {said(cell)}"),
            rows(said(f"early({k}, {other}, a, b) + x[n]")),
            rows(f"if ({k} == 1) {said(mu.replace(k, '1', 1))} else {{ {said(mu)} }}"),
            rows(
                f"real mu = x[n]; for (j in 1:2) mu += j == 1 ? a[{k} + 2] : b * {other} / 2;"
                + said("mu")
            ),
            f"vector[2] {t}; "
            + rows(f"for (j in 1:2) {t}[j] = ({mu}) * j / 3; {said(f'sum({t})')}"),
        ]
        ways = [("", "", text) for text in model]
        ways += [("", f"{array} {filling}", rows(said(cell)))] * 2
        gathered = rows(said(mu))
        if "target +=" in gathered:
            ways.append(("", "", f"real {t} = 0; {gathered.replace('target', t)} target += {t};"))
        given = "int k, real l, int n, vector a, real b, vector x, vector y, array[] int c"
        body = said("a[k + 2] + b * l / 2 + x[n]", k="k").replace("_lup", "_lp")
        call = rows(f"{t}_lp({k}, {other}, n, a, b, x, y, c);")
        ways.append((f"void {t}_lp({given}) {{ {body} }}", "", call))
        if self.k.vector and self.l.vector and not (self.ends or self.skips):
            whole = f"b * to_vector({self.l.vector}) / 2 + x"
            picks = f"array[N] int {t}k; for (n in 1:N) {t}k[n] = {k} + 2;"
            direct = said(f"a[{t}k] + {whole}", "", self.k.vector)
            stored = f"vector[N] {t} = {whole}; {t} += a[{t}k]; {said(t, '', self.k.vector)}"
            ways += [("", "", f"{picks} {direct}"), ("", picks, stored)] * 4
        return self.rng.choice(ways)


class Case:
    def __init__(self, seed):
        rng = random.Random(seed)
        self.data = {
            "N": N,
            "G": G,
            "K": rng.choice([2, 3]),
            "g": [rng.randint(1, G) for _ in range(N)],
            "m": [rng.randint(0, G) for _ in range(N)],
            "p": rng.sample(range(1, N + 1), N),
            "c": [rng.randint(0, 1) for _ in range(N)],
            "least": [rng.randint(0, 1) for _ in range(N)],
            "ones": [1] * N,
            "x": [rng.gauss(0, 0.5) for _ in range(N)],
            "y": [rng.gauss(0, 1) for _ in range(N)],
        }
        self.point = np.array([rng.gauss(0, 0.7) for _ in range(6)])
        while True:
            names = sorted(
                rng.sample(list(SHAPES), rng.choice([1, 2, 2, 3])), key=list(SHAPES).index
            )
            self.bounds = {name: self._bounds(rng, name, names) for name in names}
            counts = [len(x[1]) ** math.prod(SHAPES[name]) for name, x in self.bounds.items()]
            if math.prod(counts) <= MOST_COMBINATIONS:
                break
        self.terms = [Term(rng, names, k) for k in range(rng.randint(1, 4))]
        functions, derived, model = (
            "\n  ".join(x) for x in zip(*(t.stan() for t in self.terms), strict=True)
        )
        unknowns = " ".join(f"{SIZES[SHAPES[k]]}int<{x[0]}> {k};" for k, x in self.bounds.items())
        self.code = f"""functions {{{FUNCTIONS}  {functions}
}}
data {{
  int N; int G; int K; vector[N] x; vector[N] y;
  array[N] int g; array[N] int m; array[N] int p; array[N] int c; array[N] int least;
  array[N] int ones;
}}
parameters {{ vector[5] a; real b; {unknowns} }}
transformed parameters {{
  {derived}
}}
model {{
  {model}
}}"""

    def _bounds(self, rng, name, names):
        """Their text, all the values, and the least that is allowed."""
        if name == "s":
            return "lower=1, upper=N", range(1, N + 1), None
        ways = [("lower=0, upper=1", range(2), None)] * 2 + [
            ("lower=-1, upper=1", range(-1, 2), None)
        ]
        ways += [("lower=1, upper=K", range(1, self.data["K"] + 1), None)] * 2
        if name == "w":
            least = np.array(self.data["least"])[:, None]
            ways += [("lower=least, upper=2", range(least.min(), 3), lambda v: least)] * 2
        if name == "r" and "s" in names:
            ways += [("lower=s - 1, upper=N", range(N + 1), lambda v: v["s"] - 1)] * 4
        return rng.choice(ways)

    def combinations(self):
        """The data, and each unknown with a last axis that runs over all the combinations."""
        cells = [x[1] for name, x in self.bounds.items() for _ in range(math.prod(SHAPES[name]))]
        table, values = np.array(list(itertools.product(*cells))).T, dict(self.data)
        for name in self.bounds:
            size = math.prod(SHAPES[name])
            values[name], table = table[:size].reshape(*SHAPES[name], -1), table[size:]
        return values

    def uniform(self, model):
        """The constants of those arrays to which the program gives a uniform prior."""
        total = 0.0
        for name, (_, own, least) in self.bounds.items():
            if SHAPES[name] and name in [x.name for x in model.program.summation.uniform]:
                counts = own.stop - least({}).ravel() if least else np.full(SHAPES[name], len(own))
                total -= np.log(counts).sum()
        return total

    def weights(self, values, point):
        count = values[next(iter(self.bounds))].shape[-1]
        logs = np.zeros(count, complex)
        with np.errstate(all="ignore"):
            logs += sum(term.numpy(values, point[:5], point[5]) for term in self.terms)
            weights = np.where(np.isneginf(logs.real), 0, np.exp(logs))
        for name, (_, _, least) in self.bounds.items():
            if least:
                weights *= (values[name] >= least(values)).reshape(-1, count).all(axis=0)
        return weights


def compare(seed, draws=4_000):
    """Check one program, and return it with the names of the arrays that were summed whole."""
    case = Case(seed)
    values, point = case.combinations(), case.point
    weights = case.weights(values, point).real
    model = instan.Model(code=case.code)
    posterior = model.bind(case.data)
    lp, gradient = posterior.log_density_gradient(point)
    if not weights.any():
        assert lp == -np.inf
        return model
    steps = [case.weights(values, point + 1e-30j * step).sum() for step in np.eye(6)]
    close = {"rtol": 0, "atol": 1e-9, "err_msg": case.code}
    np.testing.assert_allclose(lp, np.log(weights.sum()) + case.uniform(model), **close)
    np.testing.assert_allclose(gradient, np.log(steps).imag * 1e30, **close)
    weights /= weights.sum()
    for name, (_, own, _) in case.bounds.items():
        exact = (values[name][..., None] == np.array(own)).swapaxes(-1, -2) @ weights
        np.testing.assert_allclose(averaged(posterior, name, point[None]), exact, **close)
    drawn = posterior.constrain(np.tile(point, (draws, 1)), seed=seed)
    _compare_draws(case, values, weights, drawn)
    return model


def _compare_draws(case, values, weights, drawn):
    """No draw is impossible, and every pair of cells agrees as often as it should."""
    every = np.vstack([values[name].reshape(-1, len(weights)) for name in case.bounds])
    cells = np.hstack([drawn[name].reshape(len(drawn["b"]), -1) for name in case.bounds]).T
    possible = set(map(tuple, every.T[weights > 0]))
    assert possible >= set(map(tuple, cells.T)), case.code

    def events(table):
        return np.vstack([table == 1, *(table == row for row in table)])

    chances, count = np.clip(events(every) @ weights, 0, 1), cells.shape[1]
    error = np.abs(events(cells).mean(axis=1) - chances)
    assert (error <= 5.5 * np.sqrt(chances * (1 - chances) / count) + 3 / count).all(), case.code

"""Compare Stan expressions, compiled by instan, with an oracle, in value and gradient.

One program holds many cases. Each is reduced to a number and multiplied by its own parameter in
`gate`, so that opening one gate isolates one case.
"""

import re
import warnings
from typing import NamedTuple

import numpy as np

import instan

# A case may use any of these. With a trailing underscore, it is data that holds a valid value.
PARAMETERS = {
    **dict.fromkeys(["a", "b"], "real"),
    **dict.fromkeys(["p", "q"], "real<lower=0>"),
    **dict.fromkeys(["v", "w"], "vector[N]"),
    **dict.fromkeys(["r", "s"], "row_vector[N]"),
    **dict.fromkeys(["xs", "ys"], "array[N] real"),
    **dict.fromkeys(["vs", "ws"], "array[M] vector[N]"),
    **dict.fromkeys(["A", "B"], "matrix[N, N]"),
    **dict.fromkeys(["S", "U"], "cov_matrix[N]"),
    **dict.fromkeys(["L", "K"], "cholesky_factor_cov[N]"),
    "u": "vector[M]",
    "pv": "vector<lower=0>[N]",
    "pu": "vector<lower=0>[M]",
    "rs": "array[M] row_vector[N]",
    "As": "array[2] matrix[N, M]",
    "R": "matrix[N, M]",
    "X": "matrix[M, N]",
    "theta": "simplex[N]",
    "thetas": "array[M] simplex[N]",
    "P": "row_stochastic_matrix[N, N]",
    "cuts": "ordered[N]",
    "cutss": "array[M] ordered[N]",
    "Rho": "corr_matrix[N]",
    "F": "cholesky_factor_corr[N]",
}
# Counts of size N; and of size M: outcomes from 1 to N, from 1 to N + 1, and from 0 to 1.
INTEGERS = {"ns": "N", "ks": "M", "grades": "M", "flips": "M"}

PROBES = """
real probe(real x) { return x; }
real probe(array[] real x) {
  real t = 0.11 * size(x);
  for (i in 1:size(x)) t += x[i] / (i + 0.3);
  return t;
}
real probe(vector x) { return probe(to_array_1d(x)); }
real probe(row_vector x) { return probe(to_array_1d(x)); }
real probe(matrix x) {
  real t = 0.11 * rows(x);
  for (i in 1:rows(x)) {
    t += 0.11 * cols(x) / (i + 0.6);
    for (j in 1:cols(x)) t += x[i, j] / ((i + 0.6) * (j + 0.3));
  }
  return t;
}
""" + "".join(
    f"real probe({kind} x) {{ real t = 0.11 * size(x);"
    " for (i in 1:size(x)) t += probe(x[i]) / (i + 0.6); return t; }\n"
    for kind in ("array[,] real", "array[] vector", "array[] row_vector", "array[] matrix")
)


def probe(x):
    """A number that depends on each entry and on its place, as the Stan function does."""
    x = np.asarray(x, float)
    if x.ndim == 0:
        return float(x)
    return 0.11 * len(x) + sum(probe(y) / (i + 0.3 * min(x.ndim, 2)) for i, y in enumerate(x, 1))


class Group(NamedTuple):
    """Cases, one to a line. After `==>` comes what the oracle is given, where that differs.

    The oracle is stanli or, if `python` holds names, Python with those and finite differences.
    """

    lines: str
    functions: str = ""
    tolerance: float = 1e-8
    python: dict | None = None
    up_to_a_constant: frozenset = frozenset()

    @property
    def cases(self):
        pairs = [line.split("==>") for line in self.lines.strip().splitlines() if line.strip()]
        return [(pair[0].strip(), pair[-1].strip()) for pair in pairs]

    @property
    def words(self):
        return set(re.findall(r"\w+", self.lines))

    def program(self, side=0):
        def declared(suffix):
            used = [name for name in PARAMETERS if name + suffix in self.words]
            return "".join(f"{PARAMETERS[name]} {name}{suffix};\n" for name in used)

        integers = "".join(f"array[{size}] int {name};\n" for name, size in INTEGERS.items())
        terms = [f"target += gate[{k + 1}] * probe({c[side]});" for k, c in enumerate(self.cases)]
        return "\n".join(
            [
                f"functions {{\n{PROBES}{self.functions}\n}}",
                f"data {{\nint N;\nint M;\n{integers}{declared('_')}}}",
                f"parameters {{\nvector[{len(terms)}] gate;\n{declared('')}}}",
                "model {",
                *terms,
                "}",
            ]
        )


def valid_value(declaration, n, m, rng):
    extents = ",".join(re.findall(r"\[(.*?)\]", declaration)).split(",")
    shape = [{"N": n, "M": m, "2": 2}[extent.strip()] for extent in extents if extent]
    if "cov" in declaration or "corr" in declaration:
        lower = np.tril(rng.normal(size=(n, n)) / 3, -1) + np.diag(rng.uniform(0.7, 1.5, n))
        if "corr" in declaration:
            lower /= np.linalg.norm(lower, axis=1, keepdims=True)
        return lower if "cholesky" in declaration else lower @ lower.T
    x = rng.normal(size=shape)
    if "simplex" in declaration or "stochastic" in declaration:
        return np.exp(x) / np.exp(x).sum(-1, keepdims=True)
    return np.sort(x) if "ordered" in declaration else np.exp(x) if "lower" in declaration else x


def data_for(group, n, m):
    rng = np.random.default_rng([n, m])
    data = {"N": n, "M": m, "ns": rng.permutation(n) * 2, "ks": rng.integers(n, size=m) + 1}
    data |= {"grades": np.linspace(1, n + 1, m).astype(int), "flips": np.arange(m) % 2}
    for name, declaration in PARAMETERS.items():
        if name + "_" in group.words:
            data[name + "_"] = valid_value(declaration, n, m, rng)
    return data


def compiled(code, data):
    with warnings.catch_warnings(action="ignore", category=instan.InstanWarning):
        return instan.Model(code=code).bind(data)


def constrained(posterior, point):
    """Each variable's value at an unconstrained point."""
    bound = posterior.bound
    row = bound.outputs(np.array([point]), 1, 0)[0][0]
    return {v.name: row[v.offset : v.offset + v.size].reshape(v.shape) for v in bound.variables}


def reference(code, data):
    import stanli

    return stanli.Model(stan_code=code, data={k: np.asarray(x).tolist() for k, x in data.items()})


def _from_stanli(group, data, posterior, points):
    model = reference(group.program(1), data)
    assert model.n_unconstrained == posterior.dimension
    closed = model.log_prob_grad(points[-1])[1]
    for k, point in enumerate(points[:-1]):
        gradient = model.log_prob_grad(point)[1]
        yield gradient[k], (gradient - closed) @ _directions(group, posterior)


def _from_python(group, data, posterior, points):
    step, moves = 1e-4, _directions(group, posterior).T
    shifts = [0 * moves[0]] + [n * step * move for move in moves for n in (-2, -1, 1, 2)]
    scopes = [group.python | data | constrained(posterior, points[-1] + by) for by in shifts]
    for _, text in group.cases:
        value, *around = [probe(eval(text, scope)) for scope in scopes]
        yield value, np.reshape(around, (-1, 4)) @ [1, -8, 8, -1] / (12 * step)


def _directions(group, posterior):
    directions = np.random.default_rng(3).uniform(-1, 1, (posterior.dimension, 2))
    directions[: len(group.cases)] = 0
    return directions


def disagreements(group, n, m):
    """The cases whose value, or whose slope in two random directions, is not the oracle's."""
    data, count = data_for(group, n, m), len(group.cases)
    posterior = compiled(group.program(), data)
    points = np.tile(
        np.random.default_rng(7).uniform(-0.7, 0.7, posterior.dimension), (count + 1, 1)
    )
    points[:, :count] = np.eye(count + 1, count)
    closed = posterior.log_density_gradient(points[-1])[1]
    oracle, found = _from_python if group.python else _from_stanli, []
    for k, wanted in enumerate(oracle(group, data, posterior, points)):
        gradient = posterior.log_density_gradient(points[k])[1]
        got = gradient[k], (gradient - closed) @ _directions(group, posterior)
        text = group.cases[k][0]
        first = int(text in group.up_to_a_constant)
        if not np.allclose(np.r_[got][first:], np.r_[wanted][first:], *[group.tolerance] * 2):
            found.append(f"{text} gives {np.r_[got]}, not {np.r_[wanted]}")
    return found

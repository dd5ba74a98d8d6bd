"""The cases of `against_stan`, with one variable at a time on an edge: zeros and infinities."""

import re
from math import inf

import numpy as np
from support.against_stan import INTEGERS, PARAMETERS, data_for, valid_value

from instan.compiler.backend import Workspace
from instan.compiler.program import Program

# Only the finite part of a result counts, as if the rest were an impossible part of a mixture.
_PROBES = """
real probe(real x) { return abs(x) < positive_infinity() ? x : 0; }
real probe(array[] real x) {
  real t = 0;
  for (i in 1:size(x)) t += probe(x[i]) / (i + 0.3);
  return t;
}
real probe(vector x) { return probe(to_array_1d(x)); }
real probe(row_vector x) { return probe(to_array_1d(x)); }
real probe(matrix x) { return probe(to_array_1d(x)); }
""" + "".join(
    f"real probe({kind} x) {{ real t = 0; for (part in x) t += probe(part); return t; }}\n"
    for kind in ("array[,] real", "array[] vector", "array[] row_vector", "array[] matrix")
)


def _unconstrained(declaration):
    declaration = re.sub(r"\w+(_matrix|_cov|_corr)\[.*\]", "matrix[N, N]", declaration)
    return re.sub("simplex|ordered", "vector", declaration).replace("<lower=0>", "")


def _edges(declaration, usual):
    for edge in (0.0, inf, -inf):
        for place in (..., (0,) * usual.ndim, (-1,) * usual.ndim, slice(1) if usual.ndim else ...):
            x = usual.copy()
            x[place] = edge
            if "simplex" in declaration or "stochastic" in declaration:
                with np.errstate(invalid="ignore"):
                    x /= x.sum(-1, keepdims=True)
            yield x


def faults(group, n, m):
    """Where a gradient is not finite, or is wrong in the variables that are not on the edge."""
    cases = [text for text, _ in group.cases if _variables(text)]
    used = [name for name in PARAMETERS if name in group.words]
    fixed = [name for name in PARAMETERS if name + "_" in group.words]
    terms = "".join(f"if (which == {k}) target += probe({c});" for k, c in enumerate(cases))
    code = f"""
        functions {{ {_PROBES} {group.functions} }}
        data {{
            int which, N, M;
            {"".join(f"array[{size}] int {name};" for name, size in INTEGERS.items())}
            {"".join(f"{PARAMETERS[name]} {name}_;" for name in fixed)}
        }}
        parameters {{ {"".join(f"{_unconstrained(PARAMETERS[name])} {name};" for name in used)} }}
        model {{ {terms} }}
    """
    program, rng, found = Program(code), np.random.default_rng(1), []
    data = {name: np.asarray(x) for name, x in data_for(group, n, m).items()}
    usual = {name: np.array(valid_value(PARAMETERS[name], n, m, rng)) for name in used}
    for k, text in enumerate(cases):
        bound = program.bind(data | {"which": np.array(k)}, 0)
        free = [x for x in _variables(text) if _unconstrained(PARAMETERS[x]) == PARAMETERS[x]]
        for name in _variables(text):
            move = {x: rng.uniform(-1e-6, 1e-6, usual[x].shape) * (x in free) for x in used}
            move[name] *= 0
            for edge in _edges(PARAMETERS[name], usual[name]):
                if not _is_right(bound, _point(usual | {name: edge}), _point(move)):
                    found.append(f"{text} at {name} = {edge.tolist()}")
    return found


def _variables(text):
    return [word for word in dict.fromkeys(re.findall(r"\w+", text)) if word in PARAMETERS]


def _point(values):
    """Matrices are stored by columns, and one cell is spare."""
    parts = (x.swapaxes(-1, -2) if _is_matrix(name) else x for name, x in values.items())
    return np.concatenate([*map(np.ravel, parts), [0.0]])


def _is_matrix(name):
    return "matrix" in _unconstrained(PARAMETERS[name])


def _is_right(bound, q, move):
    def run(at):
        workspace, gradient = Workspace(), np.zeros_like(at)
        target = bound.gradient.code(workspace, bound.gradient.env, at, gradient)
        return None if workspace.failure() else (target, gradient)

    here, ahead, behind = run(q), run(q + move), run(q - move)
    if here is None or not np.isfinite(here[1]).all():
        return here is None
    return not (ahead and behind) or np.isclose(
        (ahead[0] - behind[0]) / 2, here[1] @ move, rtol=1e-4, atol=1e-11 * (1 + abs(here[0]))
    )

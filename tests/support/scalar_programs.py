"""Many small Stan statements compiled as one program, and run one at a time."""

import numpy as np

from instan.compiler.backend import Workspace
from instan.compiler.program import Program

WIDTH = 9
# The functions that take lists of reals.
LISTED = {
    "hypergeometric_3F2": "([{}, {}, {}], [{}, {}]', {})",
    "hypergeometric_pFq": "({{{}}}, [{}, {}], {})",
}


def operands(point, data=(), row="1"):
    """How a statement spells a point. Ints are data, and so are the floats at `data`."""
    return [
        f"{'n' if isinstance(x, int) else 'd' if i in data else 'x'}[{i + 1}, {row}]"
        for i, x in enumerate(point)
    ]


def call(name, arguments):
    if name in LISTED:
        return name + LISTED[name].format(*arguments)
    if name.rpartition("_")[2] in ("lpdf", "lpmf", "cdf", "lcdf", "lccdf") and len(arguments) > 1:
        return f"{name}({arguments[0]} | {', '.join(arguments[1:])})"
    return f"{name}({', '.join(arguments)})"


def program_text(model):
    return f"""
        data {{ int which, N; array[{WIDTH}, N] int n; array[{WIDTH}, N] real d; }}
        parameters {{ array[{WIDTH}, N] real x; }}
        model {{ {model} }}
    """


def table(point, rows):
    values = np.zeros((WIDTH, rows))
    values[: len(point)] = np.array(point, float)[:, None]
    return values


def inputs(point, rows=1, which=0):
    whole = table([x if isinstance(x, int) else 0 for x in point], rows).astype(np.int64)
    return {"which": np.array(which), "N": np.array(rows), "n": whole, "d": table(point, rows)}


class Statements:
    def __init__(self, statements):
        self.statements = list(dict.fromkeys(statements))
        cases = (f"if (which == {k}) {{ {text} }}" for k, text in enumerate(self.statements))
        self.program = Program(program_text("\n".join(cases)))

    def run(self, statement, point, rows=1):
        """The target and its slope in each float of the point, for one of `rows` equal rows."""
        bound = self.program.bind(inputs(point, rows, self.statements.index(statement)), 0)
        q = np.append(table(point, rows), 0.0)
        slopes = np.zeros_like(q)
        self.workspace = Workspace()
        target = bound.gradient.code(self.workspace, bound.gradient.env, q, slopes)
        last = slopes[:-1].reshape(WIDTH, rows)[:, -1]
        return target / rows, [last[i] for i, x in enumerate(point) if isinstance(x, float)]

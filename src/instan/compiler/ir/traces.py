"""A trace: the part of a density that is at most quadratic in the latent coordinates.

It is a table of nodes, each (kind, a, b, c). Row 0 holds the number of rows that were wanted, which
may be more than there is room for. A value is known by its *handle*: 0 for zero, UNIT for one,
-1 - i for coordinate i, and otherwise its row. *Features* are the values that depend only on the
other coordinates. They are known by their slots, from 1.
"""

from instan.compiler.ir.subset import Floats, routine

UNIT, FIRST_NODE, WIDTH = 1, 2, 4
SUM = 1  # a + c b
TIMES = 2  # c a, times feature b, or over feature -b
PRODUCT = 3  # a b, of two affine values
TERM = 4  # a is added to the target
CUT = 5  # the affine value a goes into something that is not quadratic


@routine("trace")
def note(trace: Floats, kind: int, a: float, b: float, c: float) -> float:
    """Add a node, and return its handle. Cells that were never set hold NaN, which counts as 0."""
    a, b = a if a == a else 0.0, b if b == b else 0.0
    if kind == SUM and (b == 0.0 or c == 0.0):
        return a
    if kind == SUM and a == 0.0 and c == 1.0:
        return b
    if kind == TIMES and b == 0.0 and c == 1.0:
        return a
    if kind != SUM and kind != CUT and (a == 0.0 or c == 0.0 or (kind == PRODUCT and b == 0.0)):
        return 0.0
    row = max(int(trace[0]), FIRST_NODE)
    trace[0] = float(row + 1)
    if WIDTH * (row + 1) <= len(trace):
        at = WIDTH * row
        trace[at], trace[at + 1], trace[at + 2], trace[at + 3] = float(kind), a, b, c
    return float(row)

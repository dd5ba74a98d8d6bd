"""The loops that dense linear algebra spends its time in. They work in place, on parts of matrices.

Nearly all arithmetic is in `add_product`. A factorisation or a solve goes through its matrix in
panels of rows: one product brings a panel up to date, and row operations finish it.
"""

from instan.compiler.ir.subset import Array, Rows, Strided, empty, fma, lanes, routine, zeros

# This many sums keep two multipliers busy, and fit in the registers of any processor.
PANEL = 8
_PANEL_ROWS = tuple(range(PANEL))
# The side of a block of the right factor, which stays in the second cache.
_BLOCK = 192


def _add_panel(out: Array, scale: float, a: Array, b: Array) -> None:
    last = len(out) - 1
    for j in lanes(out.shape[1]):
        sums = zeros(PANEL)
        for k in range(len(b)):
            entry = b[k, j]
            for i in _PANEL_ROWS:
                sums[i] = fma(a[min(i, last), k], entry, sums[i])
        # All are read first, as a short row would otherwise wait for the store to the one above.
        for i in _PANEL_ROWS:
            sums[i] = fma(scale, sums[i], out[min(i, last), j])
        for i in _PANEL_ROWS:
            out[min(i, last), j] = sums[i]


@routine("out", polls=True)
def add_product(out: Rows, scale: float, a: Strided, b: Rows) -> None:
    """Add `scale * a * b` to `out`."""
    rows, cols = out.shape
    for k in range(0, len(b), _BLOCK):
        deep = min(k + _BLOCK, len(b))
        for j in range(0, cols, _BLOCK):
            wide = min(j + _BLOCK, cols)
            for i in range(0, rows, PANEL):
                low = min(i + PANEL, rows)
                _add_panel(out[i:low, j:wide], scale, a[i:low, k:deep], b[k:deep, j:wide])


def eliminate(out: Array, weights: Array, rows: Array, scale: float) -> None:
    """Set `out` to `scale * (out - weights * rows)`."""
    for j in lanes(len(out)):
        left = out[j]
        for k in range(len(weights)):
            left = fma(-weights[k], rows[k, j], left)
        out[j] = scale * left


def substitute(lower: Array, x: Array) -> None:
    """Divide `x` by a small lower triangle."""
    for i in range(len(x)):
        eliminate(x[i], lower[i, :i], x[:i], 1.0 / lower[i, i])


def substitute_back(upper: Array, x: Array) -> None:
    for i in range(len(x) - 1, -1, -1):
        eliminate(x[i], upper[i, i + 1 :], x[i + 1 :], 1.0 / upper[i, i])


@routine("x")
def divide_by_lower(lower: Strided, x: Rows) -> None:
    for top in range(0, len(x), PANEL):
        end = min(top + PANEL, len(x))
        add_product(x[top:end], -1.0, lower[top:end, :top], x[:top])
        substitute(lower[top:end, top:end], x[top:end])


@routine("x")
def divide_by_upper(upper: Strided, x: Rows) -> None:
    for end in range(len(x), 0, -PANEL):
        top = max(end - PANEL, 0)
        add_product(x[top:end], -1.0, upper[top:end, end:], x[end:])
        substitute_back(upper[top:end, top:end], x[top:end])


def transposed(a: Array) -> Array:
    """A copy, made cell by cell, which is quicker than a gather."""
    out = empty(a.T.shape)
    for top in range(0, len(a), _BLOCK):
        for j in range(len(out)):
            for i in range(top, min(top + _BLOCK, len(a))):
                out[j, i] = a[i, j]
    return out

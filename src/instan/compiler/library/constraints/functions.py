"""The constraints as functions: `simplex_constrain`, `simplex_jacobian`, `simplex_unconstrain`."""

from collections.abc import Callable
from typing import Any

from instan.compiler.ir.subset import Array, empty, require
from instan.compiler.library.constraints import bounds, matrices, vectors
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.shapes import column_major, to_matrix
from instan.compiler.library.declare import function

_DEPTHS = ["[]" * depth for depth in range(8)]
_REALS = "|".join(item + d for d in _DEPTHS for item in ("real", "vector", "row_vector", "matrix"))
_REALS += "|real" + "[]" * 8

# Takes a place among the items. Returns the item there and its log Jacobian.
Change = Callable[..., tuple[Any, float]]


def _fill(out: Array, depth: int, change: Change, place: tuple[int, ...]) -> float:
    log_jacobian = 0.0
    for k in range(out.shape[len(place)]):
        if len(place) + 1 < depth:
            log_jacobian += _fill(out, depth, change, (*place, k))
        else:
            item, term = change((*place, k))
            out[(*place, k)] = item
            log_jacobian += term
    return log_jacobian


def _mapped(outer: tuple[int, ...], inner: tuple[int, ...], change: Change) -> tuple[Array, float]:
    out = empty((*outer, *inner))
    return out, _fill(out, len(outer), change, ())


def _declare_all(
    name: str, forward: list[str], back: list[str], there: Change, home: Change
) -> None:
    function(*forward, name=f"{name}_jacobian")(there)
    function(*forward, name=f"{name}_constrain")(lambda *given: there(*given)[0])
    function(*back, name=f"{name}_unconstrain")(lambda *given: home(*given)[0])


def _at(place: tuple[int, ...], limits: tuple[Any, ...]) -> tuple[float, ...]:
    if len(limits) == 0:
        return ()
    return (
        limits[0] if isinstance(limits[0], float) else limits[0][place],
        *_at(place, limits[1:]),
    )


def _elementwise(change: Change) -> Change:
    def apply(x: Any, *limits: Any) -> tuple[Any, float]:
        if isinstance(x, float):
            return change(x, *limits)
        for limit in limits:
            if not isinstance(limit, float):
                checks.same_shape(x, limit)
        return _mapped(x.shape, (), lambda place: change(x[place], *_at(place, limits)))

    return apply


def _declare_bound(name: str, kind: Any, *limits: str) -> None:
    def unconstrain(x: float, *given: float) -> tuple[float, float]:
        require(kind.holds(x, *given), "the value {} is outside its bounds", x)
        return kind.unconstrain(x, *given), 0.0

    forms = [f"X, {each} -> X where X = {_REALS}" for each in limits]
    _declare_all(name, forms, forms, _elementwise(kind.constrain), _elementwise(unconstrain))


_TWO = ("real, real", "X, real", "real, X", "X, X")
_declare_bound("lower_bound", bounds.Lower, "real", "X")
_declare_bound("upper_bound", bounds.Upper, "real", "X")
_declare_bound("lower_upper_bound", bounds.Interval, *_TWO)
_declare_bound("offset_multiplier", bounds.Affine, *_TWO)


def _itemwise(x: Array, rank: int, shape: tuple[int, ...], change: Change) -> tuple[Array, float]:
    if x.ndim == rank:
        return change(x)
    return _mapped(x.shape[:-rank], shape, lambda place: change(x[place]))


def _declare(name: str, kind: Any, types: str, shape: Any, free_shape: Any = None) -> None:
    """`shape` gives a value's shape from a free item's extents and any further arguments.

    `free_shape` goes back, and is needed where the free item is a matrix.
    """
    arguments, result = types.split(" -> ")
    free, comma, sizes = arguments.partition(",")
    free_rank, rank = (2 if item == "matrix" else 1 for item in (free, result))

    def there(x: Array, *given: int) -> tuple[Array, float]:
        inner = x.shape[-free_rank:]
        extents = shape(*inner, *given)
        checks.valid_size(min(extents[0], extents[-1]))
        count = inner[0] if free_rank == 1 else inner[0] * inner[1]
        checks.same_size(count, kind.free_size(*extents), "the free values given and needed")
        return _itemwise(
            x, free_rank, extents, lambda item: kind.constrain(column_major(item).copy(), *extents)
        )

    def home(x: Array) -> tuple[Array, float]:
        extents = x.shape[-rank:]
        inner = (kind.free_size(*extents),) if free_rank == 1 else free_shape(*extents)

        def unconstrain(item: Array) -> tuple[Array, float]:
            kind.check(item)
            flat = kind.unconstrain(item)
            return flat if free_rank == 1 else to_matrix(flat, *inner), 0.0

        return _itemwise(x, rank, inner, unconstrain)

    forward = [f"{free}{d}{comma}{sizes} -> {result}{d}" for d in _DEPTHS]
    _declare_all(name, forward, [f"{result}{d} -> {free}{d}" for d in _DEPTHS], there, home)


_VECTOR, _SQUARE, _MATRIX = "vector -> vector", "vector, int -> matrix", "matrix -> matrix"
_declare("ordered", vectors.Ordered, _VECTOR, lambda n: (n,))
_declare("positive_ordered", vectors.PositiveOrdered, _VECTOR, lambda n: (n,))
_declare("unit_vector", vectors.UnitVector, _VECTOR, lambda n: (n,))
_declare("simplex", vectors.Simplex, _VECTOR, lambda n: (n + 1,))
_declare("sum_to_zero", vectors.SumToZero, _VECTOR, lambda n: (n + 1,))
_declare("cholesky_factor_corr", matrices.CorrelationFactor, _SQUARE, lambda n, k: (k, k))
_declare("corr_matrix", matrices.Correlation, _SQUARE, lambda n, k: (k, k))
_declare("cov_matrix", matrices.Covariance, _SQUARE, lambda n, k: (k, k))
_declare(
    "cholesky_factor_cov",
    matrices.CovarianceFactor,
    "vector, int, int -> matrix",
    lambda n, r, c: (r, c),
)


def _declare_padded(name: str, kind: Any, down: int, across: int) -> None:
    def shape(rows: int, cols: int) -> tuple[int, int]:
        return rows + down, cols + across

    def free_shape(rows: int, cols: int) -> tuple[int, int]:
        kind.free_size(rows, cols)  # refuses an axis that is too short
        return rows - down, cols - across

    _declare(name, kind, _MATRIX, shape, free_shape)


_declare_padded("sum_to_zero", matrices.SumToZeroMatrix, 1, 1)
_declare_padded("stochastic_column", matrices.ColumnStochastic, 1, 0)
_declare_padded("stochastic_row", matrices.RowStochastic, 0, 1)

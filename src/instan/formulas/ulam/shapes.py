"""The shapes of the results of Stan's functions, as far as a formula needs them."""

from collections.abc import Sequence

from instan.compiler.library.types import Type
from instan.errors import DataError
from instan.formulas.tree import Node
from instan.formulas.ulam import functions
from instan.formulas.ulam.scope import Scope, Size, literal

Shape = tuple[Size, ...] | None  # None if unknown

# The argument whose shape the result has.
_LIKE = dict.fromkeys(
    (
        *("softmax", "log_softmax", "cumulative_sum", "sort_asc", "sort_desc", "reverse"),
        *("cholesky_decompose", "inverse", "inverse_spd", "matrix_exp", "add_diag"),
        *("quad_form_diag", "diag_post_multiply", "multiply_lower_tri_self_transpose"),
        *("cov_GPL1", "cov_GPL2", "cov_Pagel", "merge_missing"),
    ),
    0,
) | {"diag_pre_multiply": 1}


def agreed(sizes: Sequence[tuple[Size, Node]]) -> Size | None:
    """The one length of several things."""
    for size, node in sizes[1:]:
        first, owner = sizes[0]
        if size.value != first.value:
            raise node.fault(
                f"{node.quoted} has {size.value:,} elements, but {owner.quoted} has"
                f" {first.value:,}. Give them one length, or add a subscript.",
                DataError,
            )
    return sizes[0][0] if sizes else None


def shape_of_call(node: Node, shapes: Sequence[Shape], result: Type, scope: Scope) -> Shape:
    name = node.value
    if not result.rank:
        return ()
    if name in _LIKE:
        return shapes[_LIKE[name]]
    if name.startswith("rep_") and not shapes[0]:
        sized = all(n.kind == "number" or n.value in scope.columns for n in node.args[1:])
        return tuple(map(scope.size, node.args[1:])) if sized else None
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return None
    if any(overload.vectorised for overload in functions.overloads(name)):
        return max(known, key=len)
    if name in ("append_row", "append_col"):
        if result.rank == 1:
            return (literal(sum(shape[0].value if shape else 1 for shape in known)),)
        axis = int(name == "append_col")
        joined = literal(sum(shape[axis].value if len(shape) == 2 else 1 for shape in known))
        return (known[0][0], joined) if axis else (joined, known[0][-1])
    return None

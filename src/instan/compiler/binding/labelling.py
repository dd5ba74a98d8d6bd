"""Labels for a program's dimensions: from `coords`, indices of text, and the columns of frames.

The program sees numbers only. Text becomes codes from 1, and whatever carries labels of its own is
put in their order.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from instan.compiler.stan import tree
from instan.errors import DataError, warn
from instan.files import indexed
from instan.files.categories import (
    Labelled,
    as_binary,
    as_label,
    as_labels,
    codes_of,
    in_order,
    is_number,
    read_cells,
)
from instan.files.labels import label, lookalikes, numbered_labels, some
from instan.files.layout import AxisLabels, Variable
from instan.files.sources import Values

if TYPE_CHECKING:
    from instan.compiler.binding.dimensions import Dimensions, Dims, Ties

Coords = Mapping[str, Iterable[Any]]


class Labels(NamedTuple):
    dims: dict[str, list[str]]  # the dimension of each axis of each variable
    coords: dict[str, list[str]]  # the labels along the dimensions that have any
    indices: dict[str, str]  # the data that were given as labels, and the dimension of each
    # The text that series and frames had along groups and columns which have no `coords`.
    carried: AxisLabels | None = None

    def along(self, name: str, shape: Sequence[int]) -> list[list[str] | None]:
        """The labels along each axis of a variable, or None where it is numbered."""
        found = map(self.coords.get, self.dims.get(name, ()))
        return [x if x and len(x) == size else None for x, size in zip(found, shape, strict=False)]

    def of_axes(self, variables: Iterable[Variable]) -> dict[str, list[list[str] | None]]:
        found = {each.name: self.along(each.name, each.shape) for each in variables}
        return {name: axes for name, axes in found.items() if any(axes)}


class _Order(NamedTuple):
    """The labels along one dimension."""

    labels: list[str]
    source: str
    chosen: bool = True  # whether the user has put them in this order
    borrowed: bool = False  # from the first series or frame, though another might differ


def dimensions_of(
    program: tree.Program, dims: Dims | None = None, ties: Ties | None = None
) -> Dimensions:
    from instan.compiler.binding.dimensions import find  # data without labels never need it

    return find(program, dims, ties)


def of_program(program: tree.Program, coded: Mapping[str, Sequence[str]]) -> Labels:
    """The labels of a program, some of whose data have been coded by these labels."""
    found = dimensions_of(program)
    indices = {name: found.indices.get(name, name) for name in coded}
    return Labels(found.axes, {indices[name]: list(x) for name, x in coded.items()}, indices)


def encode(
    program: tree.Program, values: Values, dims: Dims | None, coords: Coords | None
) -> tuple[Values, Labels | None]:
    """The values as numbers, with the sizes that labels settle; and the labels, if any."""
    declared = [each for each in program.variables("data") if each.name in values]
    given = {each.name: values.get(each.name) for each in declared}
    texts = {x.name for x in declared if x.type.base == "int" and is_text(given[x.name])}
    if not (dims or coords or texts or any(map(is_indexed, given.values()))):
        return values, None
    if not isinstance(dims or {}, Mapping) or not isinstance(coords or {}, Mapping):
        raise TypeError('dims and coords are mappings, as in coords={"J": ["a", "b"]}.')
    found, values = dimensions_of(program, dims), values.copy()
    orders = _given_orders(found, coords or {})
    indices = {
        name: dim
        for name, dim in found.indices.items()
        if name in texts or (name in given and _holds_numbered_labels(name, found, orders))
    }
    for name in texts - set(indices):
        values[name] = indexed.with_index_of(given[name], _answers(name, given[name]))
    orders = _column_orders(given, found.axes) | orders
    read = {name: as_labels(read_cells(name, values[name])) for name in indices}
    for dim in dict.fromkeys(indices.values()):
        parts = {name: read[name] for name in indices if indices[name] == dim}
        orders[dim] = orders.get(dim) or _order_of(parts)
        if not orders[dim].chosen:
            _require_no_order(program, found, dim, orders[dim].labels, given, list(parts))
    align_along(values, found, orders)
    for name, dim in indices.items():
        has_moved = values[name] is not given[name]
        part = as_labels(read_cells(name, values[name])) if has_moved else read[name]
        codes = to_codes(name, part, orders[dim].labels, f"in {orders[dim].source}")
        values[name] = indexed.with_index_of(values[name], codes)
    for dim, order in orders.items():
        counting = [name for name in found.indices if found.indices[name] == dim]
        for name, message in indexed.out_of_order(values, order.labels, counting).items():
            is_along = found.axes.get(name) == [dim]
            if is_along and not indexed.is_labelled(values[name], 0, order.labels):
                warn(message)
        if dim in indices.values() or order.source == "coords":
            _settle_sizes(values, found.sizes[dim], order, program)
    labels = {dim: x.labels for dim, x in orders.items()}
    return values, Labels(found.axes, labels, indices, _carried(values, found, orders))


def _carried(values: Values, found: Dimensions, labelled: Container[str]) -> AxisLabels:
    """The names of rows are left out, since new rows may come in any order."""
    groups = {dim for name, dim in found.indices.items() if dim not in found.axes[name]}

    def along(value: Any, axis: int, dim: str) -> list[str] | None:
        is_kept = dim not in labelled and (axis or dim in groups) and indexed.has_text(value, axis)
        return indexed.labels_along(value, axis) if is_kept else None

    carried = {
        name: [along(values[name], axis, dim) for axis, dim in enumerate(found.axes[name])]
        for name in found.axes
        if name in values
    }
    return {name: axes for name, axes in carried.items() if any(axes)}


def align(
    program: tree.Program, values: Mapping[str, Any], coded: Mapping[str, Sequence[str]], ties: Ties
) -> dict[str, Any]:
    """Those of the values that had to be put in the order of the labels of `coded` indices."""
    if not any(map(is_indexed, values.values())) and not any(map(numbered_labels, coded.values())):
        return {}
    found, ordered = dimensions_of(program, ties=ties), dict(values)
    orders = {
        # Where the rows are the groups, plain columns may be in either order.
        dim: _Order(list(coded[name]), name, borrowed=dim in found.axes[name])
        for name, dim in found.indices.items()
        if name in coded
    }
    align_along(ordered, found, orders)
    return {name: value for name, value in ordered.items() if value is not values[name]}


def of_coefficients(program: tree.Program, matrices: AxisLabels) -> AxisLabels:
    """The labels that the columns of some data matrices lend to the axes that they meet."""
    if not matrices:
        return {}
    axes = dimensions_of(program).axes
    # Of several, the first is the one that the others were put in the order of.
    lent = {
        axes[name][1]: own[1]
        for name, own in reversed(list(matrices.items()))
        if len(axes.get(name, ())) == len(own) == 2
    }
    found = {name: [lent.get(dim) for dim in dims] for name, dims in axes.items()}
    return {name: labels for name, labels in found.items() if any(labels)}


def by_position(
    program: tree.Program,
    values: Mapping[str, Any],
    indices: Mapping[str, Sequence[str] | None],
    ties: Ties,
) -> Iterator[tuple[str, str]]:
    """Each value that runs over the groups of one of the indices without naming them, and that."""
    found = dimensions_of(program, ties=ties)
    for index, labels in indices.items():
        for name, value in values.items():
            dims = found.axes.get(name, ()) if name != index else ()
            axes = [axis for axis, dim in enumerate(dims) if dim == found.indices.get(index)]
            if not all(indexed.is_labelled(value, axis, labels or ()) for axis in axes):
                yield name, index


def is_text(value: Any) -> bool:
    """Whether it holds any text. Categories that are numbers are those numbers."""
    while isinstance(value, list | tuple) and value:
        value = value[0]  # text after a number is a slip, and is reported as one
    if hasattr(value, "dtype") and getattr(value.dtype, "kind", "O") in "biuf":
        return False
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        return False
    return array.dtype.kind in "OUT" and any(isinstance(cell, str) for cell in array.flat)


def is_indexed(value: Any) -> bool:
    has_text = indexed.has_text(value, 0) or indexed.has_text(value, 1)
    return has_text or indexed.is_shuffled_count(value)


def _holds_numbered_labels(name: str, found: Dimensions, orders: Mapping[str, _Order]) -> bool:
    """Where `coords` are numbers other than 1, 2, 3..., the numbers of an index are labels."""
    order = orders.get(found.indices[name])
    is_size = any(size.span.text == name for sizes in found.sizes.values() for size in sizes)
    return bool(order and numbered_labels(order.labels)) and not is_size


def _answers(name: str, value: Any) -> Any:
    """Yes and No as 1 and 0. Numbers with a stray word among them are left to be reported."""
    part = as_labels(read_cells(name, value))
    if (binary := as_binary(part)) is not None:
        return binary
    cells = [cell for cell in part.cells if cell is not None]
    if part.shape and not any(map(is_number, cells)):
        raise DataError(
            f"{name} holds text, such as {cells[0]!r}, but the program does not show what it"
            f" indexes. If it is an index, declare it as int<lower=1, upper=J>, where J is the size"
            " of what it indexes. Otherwise give numbers."
        )
    return value


def _given_orders(found: Dimensions, coords: Coords) -> dict[str, _Order]:
    orders: dict[str, _Order] = {}
    for name, given in coords.items():
        if name not in found.aliases:
            raise DataError(
                f"coords names {name}, which is not a dimension. Those are"
                f" {', '.join(found.sizes) or 'none'}; dims can name others."
            )
        if isinstance(given, str | set) or not isinstance(given, Iterable):
            raise DataError(f"coords must give {name} a list of labels.")
        labels = list(map(as_label, given))
        if len(set(labels)) < len(labels):
            twice = next(text for k, text in enumerate(labels) if text in labels[:k])
            raise DataError(f"coords gives {name} the label {twice!r} twice.")
        if orders.setdefault(found.aliases[name], _Order(labels, "coords")).labels != labels:
            raise DataError(
                f"coords labels {found.aliases[name]} in two ways, once as {name}. If those are"
                " different dimensions, name them apart with dims."
            )
    return orders


def _column_orders(
    given: Mapping[str, Any], axes: Mapping[str, Sequence[str]]
) -> dict[str, _Order]:
    """Each dimension's first frame names it, unless another calls all its columns otherwise."""
    frames: dict[str, list[_Order]] = {}
    for name, value in given.items():
        if len(axes.get(name, ())) == 2 and indexed.has_text(value, 1):
            labels = indexed.labels_along(value, 1) or []
            # Numbers among them would change what b[1] means.
            if len(set(labels)) == len(labels) and not numbered_labels(labels):
                order = _Order(labels, f"{name}'s columns", borrowed=True)
                frames.setdefault(axes[name][1], []).append(order)
    return {
        dim: first
        for dim, (first, *others) in frames.items()
        if not any(set(first.labels).isdisjoint(each.labels) for each in others)
    }


def _order_of(parts: Mapping[str, Labelled]) -> _Order:
    """The categories that hold all the others in their order, or else all the labels, sorted."""
    declared = {name: list(part.order) for name, part in parts.items() if part.order}
    for name, labels in declared.items():
        if all([x for x in labels if x in own] == own for own in declared.values()):
            return _Order(labels, f"{name}'s categories")
    source = " and ".join(parts)
    labels = list(in_order(part._replace(order=None) for part in parts.values()))
    words = [text for text in labels if not is_number(text)]
    if not declared and 0 < 2 * len(words) < len(labels):
        raise DataError(
            f"{source} holds numbers, but also {some(words)}. Correct that, or if all are labels,"
            " give them as a Categorical or in coords."
        )
    if message := lookalikes(source, labels):
        warn(message)
    return _Order(labels, source, chosen=False)


def _require_no_order(
    program: tree.Program,
    found: Dimensions,
    dim: str,
    labels: Sequence[str],
    given: Mapping[str, Any],
    texts: list[str],
) -> None:
    """Sorting labels is a guess at their order, so nothing may depend on it."""
    from instan.compiler.binding.dimensions import use_as_number

    remedy = f'give the order of the labels, as a Categorical or as coords={{"{dim}": [...]}}'
    sizes = {size.span.text for size in found.sizes[dim]}
    for name in texts:
        if use := use_as_number(program, name):
            raise DataError(
                f"Line {use.span.line}: {name} holds text, but `{use.span.text}` depends on how its"
                f" labels are numbered. So {remedy}."
            )
    for node in program.variables("parameters"):
        is_ordered = node.sized and node.sized.constraint in ("ordered", "positive_ordered")
        if is_ordered and found.axes[node.name][-1] == dim:
            raise DataError(
                f"Line {node.span.line}: {texts[0]} holds text, but {node.name} rises from each"
                f" label to the next. So {remedy}."
            )
    for name, value in given.items():
        if found.indices.get(name) == dim and name not in {*texts, *sizes}:
            raise DataError(
                f"{texts[0]} holds labels and {name} numbers, but they index the same thing. Give"
                f" both as labels, or {remedy}."
            )
        for axis, each in enumerate(found.axes.get(name, ())):
            if each == dim and not indexed.is_labelled(value, axis, labels):
                raise DataError(
                    f"{name} has a value for each label of {texts[0]}, but does not say which is"
                    f" whose. Give {name} as a pandas Series or frame with those labels, or"
                    f" {remedy}."
                )


def align_along(
    values: dict[str, Any],
    found: Dimensions,
    orders: Mapping[str, _Order],
    done: Container[str] = (),
) -> None:
    """Put series and frames in their dimensions' order, or where there is none, in the first's."""
    along: dict[str, list[tuple[str, int]]] = {}
    for name in (each for each in found.axes if each in values):
        for axis, dim in enumerate(found.axes[name]):
            if dim not in done:
                along.setdefault(dim, []).append((name, axis))
    for dim, axes in along.items():
        counting = [x for x in values if found.indices.get(x) == dim and found.axes[x]]
        named = [(name, axis) for name, axis in axes if indexed.has_text(values[name], axis)]
        if dim in orders:
            _put_in_order(
                values, axes, orders[dim], [x for x in counting if not is_text(values[x])]
            )
        elif named and not indexed.are_alike([(values[name], axis) for name, axis in named]):
            name, axis = named[0]
            labels = indexed.labels_along(values[name], axis) or []
            source = f"{name}'s {'columns' if axis else 'index'}"
            _put_in_order(values, axes, _Order(labels, source, borrowed=True), counting)
        elif counting:
            for name, axis in axes:
                if not axis and indexed.is_shuffled_count(values[name]):
                    values[name] = by_number(name, values[name], counting[0])


def _put_in_order(
    values: dict[str, Any], axes: Sequence[tuple[str, int]], order: _Order, numbered: Sequence[str]
) -> None:
    """`numbered` are the indices that pick from this dimension by position."""
    for name in (name for name, axis in axes if axis == 1 and (name, 0) in axes):
        # Distances from a file have names only for their columns, and their rows must move too.
        columns = indexed.labels_along(values[name], 1) or order.labels
        is_moved = columns != order.labels and indexed.is_labelled(values[name], 1, order.labels)
        if is_moved and not indexed.is_labelled(values[name], 0, order.labels):
            values[name] = indexed.with_rows_as_columns(values[name])
    plain = [name for name, k in axes if not indexed.is_labelled(values[name], k, order.labels)]
    for name, axis in axes:
        own = indexed.labels_along(values[name], axis)
        if order.borrowed and own and set(order.labels).isdisjoint(own):
            continue  # they name different things, as spend_tv and views_tv do
        value = indexed.aligned(name, values[name], axis, order.labels, order.source)
        if value is not values[name] and order.borrowed and (plain or numbered):
            raise DataError(
                f"The labels of {name} are in another order than {order.source}, and"
                f" {[*plain, *numbered][0]} could follow either. Put them in one order."
            )
        values[name] = value


def by_number(name: str, value: Any, index: str) -> Any:
    """An index with a name holds the groups' numbers. One without may hold those of rows."""
    if value.index.name is None:
        raise DataError(
            f"The index of {name} holds the numbers that {index} does, in another order. Pass"
            f" {name}.sort_index() to match them by number, or {name}.to_numpy() by position."
        )
    return value.sort_index()


def to_codes(
    name: str, part: Labelled, labels: Sequence[str], source: str, advice: str = ""
) -> np.ndarray:
    codes = codes_of(part, labels)
    if not codes.all():
        first = int(codes.argmin())
        cell, text = label(name, map(int, np.unravel_index(first, part.shape))), part.cells[first]
        if text is None:
            raise DataError(f"{cell} is missing. Give it a value, or leave that observation out.")
        raise DataError(
            f"{cell} is {text!r}, which is not among the labels {source}: {some(labels)}.{advice}"
        )
    return codes


def _settle_sizes(
    values: Values, sizes: Sequence[tree.Expression], order: _Order, program: tree.Program
) -> None:
    count, data = len(order.labels), program.variables("data")
    for size in sizes:
        if isinstance(size, tree.Variable) and size.declaration in data:
            stated = values.setdefault(size.name, count)
        else:
            stated = size.value if isinstance(size, tree.Literal) else count
        if np.size(stated) == 1 and np.ravel(stated)[0] != count:
            told = f"{size.name} is" if isinstance(size, tree.Variable) else "The size is"
            raise DataError(
                f"Line {size.span.line}: {told} {np.ravel(stated)[0]}, but there are {count} labels"
                f" in {order.source}: {some(order.labels)}. List every label in coords, also those"
                " without data; or if two dimensions only share a size, name them apart with dims."
            )

"""Fit users' values to a program's data block: fill in what they settle, and list every fault.

The compiled set-up judges sizes and bounds, but stops at the first fault. Only once it has refused
the data are they gone through here.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from instan.compiler.binding import hints
from instan.compiler.stan import tree
from instan.errors import MISSING, DataError, warn
from instan.files import indexed
from instan.files.data import Unfit, convert, near_misses
from instan.files.labels import label
from instan.files.sources import Table, Values, read_values

if TYPE_CHECKING:
    from instan.compiler.bound import Bound
    from instan.compiler.program import Program

Array = np.ndarray

_LINEAR = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_OF_ARRAYS: dict[str, Any] = {
    "sum": np.sum,
    "max": np.max,
    "min": np.min,
    "size": len,
    "num_elements": np.size,
}
_LIMITS = {"lower": ("at least",), "upper": ("at most",), "lower_upper": ("at least", "at most")}
_LONGEST_EXPRESSION = 50
_MISSING = f"{MISSING}."


class _Input(NamedTuple):
    name: str
    line: int
    extents: list[tree.Expression]
    sized: tree.Sized

    @property
    def dtype(self) -> type:
        return int if self.sized.type.base == "int" else float

    @property
    def rank(self) -> int:
        return len(self.extents)


def read(program: Program, data: Any) -> Values:
    """The values in some sources. Sizes may be left out, so they do not decide between sheets."""
    declared = program.tree.variables("data")
    extents = [x for each in declared for x in tree.extents(each)]
    sizes = {use.name for use in tree.variables(*extents) if use.type.scalar}
    values = read_values(data, [each.name for each in declared if each.name not in sizes])
    return _with_matrix(values, _declared(program))


def bind(program: Program, values: Values, seed: int) -> Bound:
    """The program with these values, and with the sizes that they settle."""
    inputs = _declared(program)
    arrays, unfit = convert(values, inputs)
    sources = _infer_sizes(arrays, inputs, {*unfit})
    refusal = ""
    if not unfit:
        try:
            bound = program.bind(arrays, seed)
        except DataError as error:
            refusal = str(error)
        else:
            for message in hints.infinite_predictors(program.tree, arrays):
                warn(message)
            indexed.warn_if_reordered({x.name: values.get(x.name) for x in inputs})
            return bound
    faults = []
    for each in inputs:
        faults += unfit.get(each.name) or _faults(each, arrays, sources, inputs, unfit)
    if not faults:
        raise DataError("\n".join([refusal, *hints.not_finite(program.tree, arrays, refusal)]))
    faults += near_misses(values, [each for each in inputs if each.name not in sources])
    faults += [
        hint.strip() for x in inputs if x.name not in values and (hint := values.index_hint(x.name))
    ]
    if values.tables and any(fault.endswith(_MISSING) for fault in faults):
        names = [str(name) for table in values.tables for name in table]
        faults.append(f"The columns are {', '.join(names[:20])}{', ...' * (len(names) > 20)}.")
    raise DataError("\n".join(faults))


def with_sizes(program: Program, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Some of a program's inputs, and the sizes that they settle."""
    found = dict(arrays)
    _infer_sizes(found, _declared(program), set())
    return found


def _declared(program: Program) -> list[_Input]:
    nodes = program.tree.variables("data")
    return [each for node in nodes for each in _inputs(node.name, node.span.line, node.sized, [])]


def _inputs(name: str, line: int, sized: Any, outer: list[tree.Expression]) -> Iterator[_Input]:
    if not sized.parts:
        yield _Input(name, line, outer + sized.dims + sized.sizes, sized)
    for number, part in enumerate(sized.parts, 1):
        yield from _inputs(f"{name}.{number}", line, part, outer + sized.dims)


def _with_matrix(values: Values, inputs: list[_Input]) -> Values:
    """A table of which no column is asked for fills the one matrix that is absent."""
    names = {each.name for each in inputs}
    spare = [table for table in values.tables if names.isdisjoint(table)]
    absent = [each.name for each in inputs if each.rank == 2 and each.name not in values]
    if len(spare) != 1 or len(absent) != 1 or "." in absent[0]:
        return values
    _warn_of_row_numbers(spare[0], absent[0])
    values = values.copy()
    values[absent[0]] = spare[0]
    return values


def _warn_of_row_numbers(table: Table, matrix: str) -> None:
    for name, column in list(table.items())[:1]:
        cells = np.asarray(column).tolist()
        if len(cells) > 2 and cells in (list(range(start, start + len(cells))) for start in (0, 1)):
            message = f"The column {name} counts the rows, but has been read as part of {matrix}."
            warn(message)


def _value(node: tree.Expression, known: Mapping[str, Any]) -> Any:
    """The value of a simple expression of known data, or else None."""
    if len(node.span.text) > _LONGEST_EXPRESSION:
        return None
    match node:
        case tree.Literal(value):
            return value
        case tree.Variable(name) if name in known:
            return known[name].item() if np.ndim(known[name]) == 0 else known[name]
        case tree.Promote(value):
            return _value(value, known)
        case tree.Call(name, arguments):
            found = [_value(argument, known) for argument in arguments]
            if name in _OF_ARRAYS and [np.ndim(x) for x in found] == [1] and len(found[0]):
                return np.asarray(_OF_ARRAYS[name](found[0])).item()
            if all(isinstance(x, int | float) for x in found):
                if name in _LINEAR:
                    return _LINEAR[name](*found)
                return -found[0] if name == "minus" else None
    return None


def _infer_sizes(arrays: dict[str, Array], inputs: list[_Input], unfit: set[str]) -> dict[str, str]:
    """Add each absent size that a shape settles, and return whose shape that was."""
    wanted = {x.name for x in inputs if x.dtype is int and not x.rank} - {*arrays, *unfit}
    sources: dict[str, str] = {}
    # Lists go first, since they cannot have been transposed.
    given = sorted((x for x in inputs if x.name in arrays), key=lambda x: x.rank) if wanted else []
    for each in given * 2:  # a size found late may settle an earlier sum
        shape = arrays[each.name].shape
        for axis, (extent, length) in enumerate(zip(each.extents, shape, strict=True)):
            unknown = [use.name for use in tree.variables(extent) if use.name not in arrays]
            if len(unknown) != 1 or unknown[0] not in wanted or (not length and 0 in shape[:axis]):
                continue
            # It is used once, and only linear arithmetic has a value, so two points fix the line.
            at_0, at_1 = (_value(extent, arrays | {unknown[0]: np.array(n)}) for n in (0, 1))
            if at_0 is not None and at_0 != at_1 and (length - at_0) % (at_1 - at_0) == 0:
                arrays[unknown[0]] = np.array((length - at_0) // (at_1 - at_0))
                sources[unknown[0]] = each.name
    return sources


def _faults(
    each: _Input,
    arrays: Mapping[str, Array],
    sources: Mapping[str, str],
    inputs: list[_Input],
    unfit: Mapping[str, object],
) -> list[str]:
    declared = [_value(extent, arrays) for extent in each.extents]
    if each.name not in arrays:
        users = [x for x in inputs if each.name in (use.name for use in tree.variables(*x.extents))]
        # An empty array may be left out, and a size would follow from an array that is at fault.
        unsure = None in declared and all(
            use.name in arrays for use in tree.variables(*each.extents)
        )
        excused = 0 in declared or unsure or any(x.name in unfit for x in users)
        return [] if excused else [f"{each.name} {_MISSING}"]
    array = arrays[each.name]
    wrong = any(n not in (None, m) for n, m in zip(declared, array.shape, strict=True))
    if wrong and not (array.size == 0 and (0 in declared or None in declared)):
        return [_wrong_size(each, array.shape, declared, sources)]
    return list(_out_of_bounds(each, array, arrays))


def _wrong_size(
    each: _Input, shape: tuple[int, ...], declared: list[Any], sources: Mapping[str, str]
) -> str:
    # A size that was taken from this very array says nothing about it.
    others = {name: source for name, source in sources.items() if source != each.name}
    own = set(sources) - set(others)
    declared = [
        None if any(use.name in own for use in tree.variables(x)) else n
        for n, x in zip(declared, each.extents, strict=True)
    ]
    sizes = [x.span.text if n is None else n for n, x in zip(declared, each.extents, strict=True)]
    fault = (
        f"Line {each.line}: {each.name} has size {' x '.join(map(str, shape))} in the data, but is"
        f" declared with size {' x '.join(map(str, sizes))}"
    )
    if len(shape) == 2 and all(n in (None, m) for n, m in zip(declared, shape[::-1], strict=True)):
        fault += ": transpose it"
    names = dict.fromkeys(use.name for use in tree.variables(*each.extents))
    taken = (f" {x} was taken from the size of {others[x]}." for x in names if x in others)
    return f"{fault}.{''.join(taken)}"


def _out_of_bounds(each: _Input, array: Array, arrays: Mapping[str, Array]) -> Iterator[str]:
    words = _LIMITS.get(each.sized.constraint, ())
    for word, bound in zip(words, each.sized.bounds, strict=False):
        limit = _value(bound, arrays)
        if not isinstance(limit, int | float):
            continue
        inside = array >= limit if word == "at least" else array <= limit
        if not inside.all():
            cells = np.argwhere(~inside)
            faults = (
                _outside(each, index, array[tuple(index)].item(), word, limit) for index in cells
            )
            yield from Unfit(faults, len(cells)).faults
            if each.dtype is int and each.rank and (word, limit, array.min()) == ("at least", 1, 0):
                yield f"Stan counts from 1: if {each.name} counts from 0, add 1 to it."
            return


def _outside(each: _Input, index: Array, cell: float, word: str, limit: float) -> str:
    shown = "missing (NaN)" if math.isnan(cell) else repr(cell).removesuffix(".0")
    return (
        f"Line {each.line}: {label(each.name, index)} is {shown}, but is declared to be"
        f" {word} {limit}."
    )

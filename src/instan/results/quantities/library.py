"""Any function of Stan's library at each draw, through a small program that calls it."""

import functools
from collections.abc import Sequence

import numpy as np

from instan.compiler.program import Program
from instan.compiler.stan import Faults, tree
from instan.errors import ProgramError

Array = np.ndarray


def call(node: tree.Call, arguments: Sequence[Array]) -> Array:
    """The arguments have draws along their first axis. A draw that is rejected gives NaN.

    The result is a number for each draw, or has the shape of the largest argument.
    """
    count = max(map(len, arguments), default=1)
    largest = max((each.shape[1:] for each in arguments), key=len, default=())
    whole = [_is_whole(each) for each in arguments]
    forms = [(x.shape[1:], is_whole) for x, is_whole in zip(arguments, whole, strict=True)]
    faults = []
    # Draws of ints are floats too, so whole numbers are ints only where reals will not do.
    for given in dict.fromkeys([tuple((shape, False) for shape, _ in forms), tuple(forms)]):
        for result in dict.fromkeys([(), largest]):
            try:
                program = _program(node.name, node.conditioned, given, result)
            except Faults as error:
                faults += [each for each in error.diagnostics if each.severity == "error"][:1]
                continue
            cells = [
                np.broadcast_to(x, (count, *x.shape[1:])).reshape(count, -1) for x in arguments
            ]
            bound = program.bind({})
            rows, _ = bound.outputs(np.hstack([np.empty((count, 0)), *cells]), 0, 0)
            return rows[:, bound.variables[-1].offset :].reshape(count, *result)
    raise ProgramError(f"{faults[0].message} {faults[0].fix}".strip())


def _is_whole(values: Array) -> bool:
    return values.ndim < 3 and bool(np.all(values == np.rint(values)))


@functools.lru_cache(maxsize=64)
def _program(
    name: str,
    conditioned: bool,
    arguments: tuple[tuple[tuple[int, ...], bool], ...],
    result: tuple[int, ...],
) -> Program:
    """Its parameters are the arguments, each with a shape and whether it is to be an int."""
    declared, passed = [], []
    for k, (shape, is_int) in enumerate(arguments):
        # Unconstrained arrays are in NumPy's order, as matrices are not.
        declared.append(f"{_array(shape)} x{k};")
        passed.append(f"to_int(x{k})" if is_int else _as_container(f"x{k}", shape))
    inside = ", ".join(passed).replace(", ", " | ", int(conditioned))
    return Program(
        f"parameters {{ {' '.join(declared)} }}\n"
        f"generated quantities {{ {_container(result)} result = {name}({inside}); }}"
    )


def _array(shape: tuple[int, ...]) -> str:
    return f"array{list(shape)} real" if shape else "real"


def _container(shape: tuple[int, ...]) -> str:
    kind = {1: "vector", 2: "matrix"}.get(len(shape))
    return f"{kind}{list(shape)}" if kind else _array(shape)


def _as_container(name: str, shape: tuple[int, ...]) -> str:
    return {1: f"to_vector({name})", 2: f"to_matrix({name})"}.get(len(shape), name)

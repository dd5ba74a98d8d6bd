"""Lowering the constraints of top-level variables: checks, and maps to and from free values."""

from functools import reduce
from typing import Any, NamedTuple

from instan.compiler.ir.algebra import add, both, eq, mul, product, sub
from instan.compiler.ir.expr import FLOAT, ONE, ZERO, Expr
from instan.compiler.ir.reader import call
from instan.compiler.ir.tensors import Shape, View, new_array, row_major
from instan.compiler.library import catalogue
from instan.compiler.lower.lowering import Leaf, Lowering
from instan.compiler.lower.values import entry, insist_shapes, leafwise, leaves, quoted, shape_of
from instan.compiler.stan import tree

_WORDING = {
    "lower": "at least {}",
    "upper": "at most {}",
    "lower_upper": "between {} and {}",
    "offset_multiplier": "",
}


class Free(NamedTuple):
    """Where a parameter's free values lie among the unconstrained coordinates."""

    leaf: Leaf
    start: Expr
    shape: Shape
    strides: Shape

    @property
    def span(self) -> tuple[Expr, Expr]:
        """Its first coordinate, and how many there are from that to its last."""
        steps = (
            mul(sub(size, 1), stride) for size, stride in zip(self.shape, self.strides, strict=True)
        )
        return self.start, reduce(add, steps, ONE)

    def view(self, lower: Lowering, q: Expr) -> View:
        return View(lower.builder, q, self.shape, FLOAT, self.start, self.strides)


def acts_on_scalars(sized: tree.Sized) -> bool:
    return sized.constraint in ("", *_WORDING)


def lay_out(lower: Lowering, node: tree.Declaration, start: Expr) -> tuple[Any, Expr]:
    """A `Free` for each leaf, and their size. Arrays go by rows, and each matrix by columns."""

    def within(sized: tree.Sized, nested: Any, depth: int) -> tuple[Any, Expr]:
        """The layout of one value of `sized`, inside `depth` array dimensions."""
        first: Leaf = next(leaves(nested))
        dims = first.shape[depth : depth + len(sized.dims)]
        if sized.parts:
            size, placed = ZERO, []
            for part, inner in zip(sized.parts, nested, strict=True):
                frees, length = within(part, inner, depth + len(dims))
                placed.append(_moved(frees, size, (), ONE))
                size = add(size, length)
            item: Any = tuple(placed)
        else:
            sizes = first.shape[depth + len(dims) :]
            if not acts_on_scalars(sized):
                with lower.builder.about(f"for {first.name}, "):
                    sizes = (call(lower.builder, _methods(sized).free_size, *sizes),)
            item, size = Free(first, ZERO, sizes, row_major(sizes[::-1])[::-1]), product(sizes)
        return _moved(item, ZERO, dims, size), mul(size, product(dims))

    assert node.sized is not None
    frees, size = within(node.sized, lower.for_leaves(node, lambda leaf: leaf), 0)
    return _moved(frees, start, (), ONE), size


def _moved(frees: Any, by: Expr, dims: Shape, step: Expr) -> Any:
    """Shifted, and repeated every `step` cells."""
    strides = tuple(mul(stride, step) for stride in row_major(dims))
    return leafwise(
        lambda x: Free(x.leaf, add(x.start, by), dims + x.shape, strides + x.strides), frees
    )


def _methods(sized: tree.Sized) -> Any:
    return catalogue().constraints[sized.constraint]


def _bounds(lower: Lowering, leaf: Leaf) -> list[Any]:
    bounds = lower.values(leaf.sized.bounds)
    for bound, node in zip(bounds, leaf.sized.bounds, strict=True):
        shape = shape_of(bound)
        own = leaf.shape[len(leaf.shape) - len(shape) :]
        insist_shapes(lower.builder, own, shape, leaf.name, f"its bound {quoted(node.span.text)}")
    return bounds


def _items(leaf: Leaf) -> tuple[Shape, Shape]:
    """The array dimensions, and the size of each vector or matrix in them."""
    depth = len(leaf.shape) - len(leaf.sized.sizes)
    return leaf.shape[:depth], leaf.shape[depth:]


def check(lower: Lowering, node: tree.Declaration) -> None:
    values = leaves(lower.names[node])
    lower.for_leaves(node, lambda leaf: _check(lower, leaf, next(values)))


def _check(lower: Lowering, leaf: Leaf, value: Any) -> None:
    builder, sized = lower.builder, leaf.sized
    if sized.constraint in ("", "offset_multiplier"):
        return
    if not acts_on_scalars(sized):
        dims = _items(leaf)[0]
        subject = f"an item of {leaf.name} " if dims else f"{leaf.name} "
        with builder.loops(dims) as index, builder.about(subject):
            call(builder, _methods(sized).check, value.part(*index))
        return
    bounds = _bounds(lower, leaf)
    with builder.loops(leaf.shape) as index:
        x, limits, shown = entry(value, index), [entry(bound, index) for bound in bounds], index[:8]
        name = f"{leaf.name}[{', '.join(['{}'] * len(shown))}]" if shown else leaf.name
        message = f"{name} is {{}}, but is declared to be {_WORDING[sized.constraint]}"
        ok = call(builder, _methods(sized).holds, x, *limits)
        builder.check(ok, message, *[add(i, 1) for i in shown], x, *limits)


def constrain(lower: Lowering, free: Free, q: Expr) -> Any:
    """A parameter's value. Its log Jacobian goes to the target."""
    builder, leaf, source = lower.builder, free.leaf, free.view(lower, q)
    if not leaf.sized.constraint:
        return source.get()
    methods, bounds = _methods(leaf.sized), _bounds(lower, leaf)
    result = new_array(builder, leaf.name, leaf.shape, FLOAT)
    dims, sizes = (leaf.shape, ()) if acts_on_scalars(leaf.sized) else _items(leaf)
    with builder.loops(dims) as index, builder.about(f"for {leaf.name}, "):
        extras = [entry(bound, index) for bound in bounds] or sizes
        value, log_jacobian = call(builder, methods.constrain, source.get(*index), *extras)
        result.assign(value, index)
        lower.adjust(log_jacobian)
    return result.get()


def unconstrain(lower: Lowering, free: Free, value: View, q: Expr) -> None:
    """Write a parameter's free values, unless it is NaN, which means that it was not given."""
    builder, leaf, result = lower.builder, free.leaf, free.view(lower, q)
    if not leaf.sized.constraint:
        result.assign(value)
        return
    bounds = _bounds(lower, leaf)
    scalars = [x for x in (value.at(*[ZERO] * len(leaf.shape)), *bounds) if isinstance(x, Expr)]
    with builder.when(reduce(both, [eq(x, x) for x in scalars])):
        _check(lower, leaf, value)
        with builder.loops(leaf.shape if acts_on_scalars(leaf.sized) else _items(leaf)[0]) as index:
            extras = [entry(bound, index) for bound in bounds]
            cells = call(builder, _methods(leaf.sized).unconstrain, value.get(*index), *extras)
            result.assign(cells, index)

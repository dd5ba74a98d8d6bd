"""What every learned map has: two routines, and coefficients that can be saved."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from instan.compiler.backend import native
from instan.compiler.density import Density
from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import Array, Floats, Floats2
from instan.inference.vectors import pad, padded


class Form(NamedTuple):
    """What a saved array must be, since machine code checks nothing."""

    shape: tuple[int, ...]
    end: int | tuple[int, ...] | None = None  # whole numbers below this, or else floats

    def check(self, name: str, values: Array) -> None:
        if values.shape != self.shape:
            raise ValueError(f"{name} in the sampler's state should have shape {self.shape}")
        if self.end is None:
            if values.dtype != float:
                raise ValueError(f"{name} in the sampler's state does not hold floats")
        elif values.dtype != np.int64 or ((values < 0) | (values >= self.end)).any():
            raise ValueError(
                f"{name} in the sampler's state should hold whole numbers below {self.end}"
            )


class Stage(Record):
    """A bijection of some coordinates. A subclass adds its coefficients as fields.

    `forward(stage, q, work)` turns u into q in place, and returns the log Jacobian. Then
    `backward(stage, q, gradient, work)` turns the gradient at q into that of the density of u, in
    place. `work` is the stage's own in each chain, and `q` the point after the last stage.
    """

    forward: Callable[[Any, Floats, Floats2], float]
    backward: Callable[[Any, Floats, Floats, Floats2], None]
    rows: int  # of `work`
    dimension: int

    def __init__(self, density: Density, **coefficients: Array) -> None:
        """Vectors and matrices of floats are padded as they are bound."""
        forward, backward = map(native, self.routines())
        super().__init__(forward=forward, backward=backward, dimension=density.dimension)
        self.coefficients = coefficients
        self.columns = padded(density.dimension)  # the least of `work`
        self.cost = 0.0  # in nanoseconds, if that can be more than the model's
        self.exact = np.zeros(0, int)  # coordinates that it makes exactly standard normal
        for name, values in coefficients.items():
            setattr(self, name, pad(values) if values.dtype == float else values)

    @staticmethod
    def routines() -> tuple[Callable[..., float], Callable[..., None]]:
        raise NotImplementedError

    def moved(self) -> dict[str, Array]:
        """The coordinates that it moves, under the names that an adaptation shows."""
        raise NotImplementedError

    def prepare(self, work: Floats2) -> None:
        """Set the cells of a new workspace that should not be 0."""

    @staticmethod
    def forms(count: Callable[[str], int], d: int) -> dict[str, Form]:
        """Those of its coefficients in `d` dimensions. `count` gives a saved array's length."""
        raise NotImplementedError

    @classmethod
    def restored(cls, density: Density, saved: Mapping[str, Array]) -> Self | None:
        """The stage among saved coefficients, if any. A damaged one raises an error."""
        forms = cls.forms(lambda name: len(saved.get(name, ())), density.dimension)
        if saved.keys().isdisjoint(forms):
            return None
        found = {name: np.ascontiguousarray(saved[name]) for name in forms}
        for name, form in forms.items():
            form.check(name, found[name])
        return cls(density, **found)

"""A checked program, in whichever language it was written."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

if TYPE_CHECKING:
    from instan.compiler.binding.labelling import Labels
    from instan.compiler.program import Program
    from instan.files.layout import AxisLabels, CellNames
    from instan.formulas.brm.translation import Regression
    from instan.formulas.interface import Translation
    from instan.formulas.ulam.translation import Formulas


class Source:
    """`formulas` are those that the program was written from, if it was."""

    def __init__(
        self,
        program: Program,
        code: str,
        name: str | None = None,
        stan_file: str | None = None,
        axis_labels: AxisLabels | None = None,
        formulas: Translation | None = None,
    ) -> None:
        self.program, self._code, self.stan_file = program, code, stan_file
        self.name = name or Path(stan_file or "model").stem
        self.axis_labels, self.formulas = axis_labels or {}, formulas
        self.cell_names: CellNames = formulas.cell_names if formulas else {}
        # Those of formulas are about their own lines, and were given when they were read.
        self.warnings = [] if formulas else [each for each in program.warnings if each.sure]

    @classmethod
    def again(
        cls, code: str, name: str, axis_labels: AxisLabels, cell_names: CellNames | None = None
    ) -> Self:
        """A program that has been made before, and has given its warnings then."""
        source = cls.__new__(cls)
        Source.__init__(source, _program(code), code, name, axis_labels=axis_labels)
        source.cell_names = cell_names or {}
        return source

    @classmethod
    def of(cls, formulas: Translation) -> Self:
        source = cls.__new__(cls)
        source._adopt(formulas)
        return source

    def _adopt(self, formulas: Translation) -> None:
        program, labels = formulas.program, formulas.axis_labels
        Source.__init__(self, program, formulas.code, axis_labels=labels, formulas=formulas)

    def with_data(self, data: Any) -> tuple[Self, Any]:
        """The source for some data, and its inputs. Other columns may call for another program."""
        if not self.formulas:
            return self, data
        formulas, inputs = self.formulas.with_data(data)
        return self if formulas is self.formulas else self.of(formulas), inputs

    def code(self) -> str:
        return self._code

    def stancode(self) -> str:
        """The program in standard Stan, with any discrete parameters summed out."""
        return self.program.tree.code if self.program.summation else self._code

    @functools.cached_property
    def labels(self) -> Labels:
        """The variables' dimensions, for data that bring no labels of their own."""
        from instan.compiler.binding.labelling import of_program

        found = of_program(self.program.tree, self.formulas.index_labels if self.formulas else {})
        return found._replace(dims={**found.dims, **self.formulas.dims}) if self.formulas else found

    @property
    def outcome(self) -> str | None:
        """The first outcome of formulas."""
        return self.formulas.outcome if self.formulas else None

    @property
    def outcomes(self) -> str | list[str] | None:
        """What is predicted and scored unless the user says otherwise. None stands for all."""
        return self.formulas.outcomes if self.formulas else None

    @functools.cached_property
    def _drawing(self) -> Source:
        other = self.formulas and self.formulas.for_drawing()
        return Source.of(other) if other and other is not self.formulas else self

    @functools.cached_property
    def unsummed(self) -> Source:
        """The source with its discrete parameters left in."""
        if not self.program.summation:
            return self
        twin = object.__new__(Source)
        twin.__dict__ = {k: x for k, x in vars(self).items() if not hasattr(Source, k)}
        twin.program = self.program.unsummed
        return twin

    def answering(self, kind: str) -> Source:
        """The program for a kind of prediction. Weights and censoring do not bear on outcomes, and
        only a likelihood has the discrete parameters summed out."""
        if kind == "log_lik":
            return self
        return (self._drawing if kind in ("outcome", "mean", "observed") else self).unsummed

    def with_gaps(self, data: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The inputs as users should see them: NaN in place of any stand-in for a missing value."""
        gaps = self.formulas.gaps(data) if self.formulas else {}
        return {**data, **{name: np.where(x, np.nan, data[name]) for name, x in gaps.items()}}

    def spelt(self, name: str) -> str:
        """What the program calls one of the user's names."""
        return self.formulas.names.get(name, name) if self.formulas else name

    def title(self, name: str) -> str:
        """The reverse of `spelt`."""
        names = self.formulas.names if self.formulas else {}
        return next((title for title, spelt in names.items() if spelt == name), name)

    @property
    def made_inputs(self) -> set[str]:
        """The inputs that are not the user's own, but were worked out from their columns."""
        return self.formulas.made_inputs if self.formulas else set()

    def quoted(self, message: str) -> str:
        return self.formulas.quoted(message) if self.formulas else message

    def quoting(self) -> contextlib.AbstractContextManager[None]:
        """Within it, an error that names a line of the formulas shows that line."""
        return self.formulas.quoting() if self.formulas else contextlib.nullcontext()

    def __repr__(self) -> str:
        return repr(self.formulas) if self.formulas else f"<instan.Model {self.name}>"


def dialect_of(thing: Any) -> str | None:
    """The kind of formulas behind a model or a fit, if any."""
    source = getattr(thing, "source", thing)
    return source.formulas.dialect if isinstance(source, Source) and source.formulas else None


def formulas_of(thing: Any) -> Formulas:
    """The book's formulas behind a model or a fit."""
    if dialect_of(thing) == "brm":
        raise TypeError("This needs a fit of ulam or quap. For one of brm, use fit.predict.")
    if dialect_of(thing) != "ulam":
        raise TypeError(f"This needs a fit made from formulas, and got {type(thing).__name__}.")
    return cast("Formulas", getattr(thing, "source", thing).formulas)


def regression_of(thing: Any) -> Regression:
    """The regression formula behind a model or a fit."""
    if dialect_of(thing) != "brm":
        raise TypeError(f"This needs a fit that brm made, and got another {type(thing).__name__}.")
    return cast("Regression", getattr(thing, "source", thing).formulas)


@functools.lru_cache(maxsize=64)
def _program(code: str) -> Program:
    """A worker is sent the model with each job, and should check and load it only once."""
    from instan.compiler.program import Program

    return Program(code)

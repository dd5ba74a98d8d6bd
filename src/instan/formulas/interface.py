"""What the rest of instan may ask of a model that was written as formulas, in either dialect."""

from __future__ import annotations

import contextlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from instan.errors import InstanError

if TYPE_CHECKING:
    from instan.compiler.binding.offers import Offer
    from instan.compiler.lower.prediction.plan import Question
    from instan.compiler.program import Program
    from instan.files.layout import AxisLabels, CellNames


class FittedColumns(NamedTuple):
    """The user's columns at the rows that were fitted, and what each does in the model.

    A column of labels holds objects, and has its `levels`. `categories` are those of an outcome
    whose mean has a last axis. One name may have several roles.
    """

    values: dict[str, np.ndarray]
    levels: dict[str, tuple[str, ...]]
    outcomes: list[str]
    predictors: list[str]
    groups: list[str]
    categories: dict[str, tuple[str, ...]]


class Translation(ABC):
    """The `program` that some `text` has become, and the `data` that it reads."""

    dialect: str
    text: str
    code: str
    program: Program
    data: dict[str, Any]
    names: dict[str, str]  # from the user's to the program's
    outcome: str | None  # the first, as the program spells it
    axis_labels: AxisLabels
    index_labels: Mapping[str, Sequence[str]] = {}  # of the inputs that are codes
    dims: Mapping[str, list[str]] = {}  # in place of those that the program suggests
    cell_names: CellNames = {}  # in place of those with subscripts
    derived: Sequence[str] = ()  # what the text defines, and a fit may not store
    heading: str = ""  # of a printed fit
    sections: Mapping[str, Sequence[str]] = {}  # the variables that it shows under each title

    @property
    def outcomes(self) -> str | list[str] | None:
        """What is predicted and scored unless the user says otherwise."""
        return self.outcome

    @property
    @abstractmethod
    def made_inputs(self) -> set[str]:
        """The inputs that are not the user's own, but were worked out from their columns."""

    @abstractmethod
    def fitted_columns(self) -> FittedColumns: ...

    @abstractmethod
    def with_data(self, data: Any) -> tuple[Self, Any]:
        """The model for some columns, and its program's inputs, which may be given too."""

    @abstractmethod
    def new_inputs(self, data: Any, new_groups: bool, question: Question) -> Offer:
        """What new data give of the program's inputs."""

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """What restores it, as JSON values and arrays of numbers."""

    def gaps(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Where some inputs hold a stand-in for a value that is missing."""
        return {}

    def for_drawing(self) -> Self:
        """The model with the same parameters and inputs from which outcomes are drawn."""
        return self

    def noted_in(self, question: Question) -> Question:
        """The question, with what the formulas know and the program does not show."""
        return question

    def quoted(self, message: str) -> str:
        """Follow each `Line 3: ...` of a message with that line."""
        return quote(message, self.program.origin.text)

    @contextlib.contextmanager
    def quoting(self) -> Iterator[None]:
        try:
            yield
        except InstanError as error:
            if error.args and isinstance(error.args[0], str):
                error.args = (self.quoted(error.args[0]), *error.args[1:])
            raise


def quote(message: str, text: str) -> str:
    def shown(match: re.Match[str]) -> str:
        number = int(match[1])
        line = "".join(text.split("\n")[number - 1 : number]).strip()
        excerpt = f"\n{number:>5} | {line}"
        return match[0] + excerpt * (excerpt[:8] not in message) if line else match[2]

    return re.sub(r"Line (\d+): (.*)", shown, message)

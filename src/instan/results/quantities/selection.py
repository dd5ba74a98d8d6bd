"""Some of a fit's variables, by the names that its user knows."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from instan.errors import DataError
from instan.files.layout import AxisLabels
from instan.formulas.tree import suggestion
from instan.results.draws import NOT_STORED, Draws, Of, as_list
from instan.results.source import Source

Array = np.ndarray


class Samples(dict[str, Array]):
    """Arrays by name, with the draws first. `post.a` is `post["a"]`."""

    axis_labels: AxisLabels

    def __init__(self, arrays: Mapping[str, Array], labels: AxisLabels | None = None) -> None:
        super().__init__(arrays)
        self.axis_labels = labels or {}

    def __getattr__(self, name: str) -> Array:
        if name not in self:
            raise AttributeError(f"There are no draws of {name}.{suggestion(name, self)}")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        (vars(self) if name == "axis_labels" else self)[name] = value

    def __repr__(self) -> str:
        return f"Samples({', '.join(f'{name}: {np.shape(x)}' for name, x in self.items())})"


def chosen(source: Any, names: Iterable[str], pars: Of = None, omit: Of = None) -> list[str]:
    """The variables that `pars` asks for, or else those that a fit was told to show."""
    names, is_fit = list(names), isinstance(source, Draws)
    model = source.source if is_fit else source if isinstance(source, Source) else None

    def listed(given: Of) -> list[str]:
        found = [model.spelt(name) if model else name for name in as_list(given)]
        for name in found:
            if name not in names:
                hint = suggestion(name, names) or f" It has {', '.join(names)}."
                if model and model.formulas and name in model.formulas.derived:
                    hint = f" {NOT_STORED}"
                raise DataError(f"The fit has no {name}.{hint}")
        return found

    hidden = [*listed(omit), *(source.method.hidden if is_fit and not pars else ())]
    return [name for name in listed(pars) or names if name not in hidden]

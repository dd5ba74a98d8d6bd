"""Some of a fit's variables, by the names that its user knows."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from instan.errors import DataError, warn
from instan.files.layout import AxisLabels
from instan.formulas.tree import suggestion
from instan.results.draws import NOT_STORED, Draws, Of, as_list
from instan.results.source import Source, dialect_of, formulas_of

Array = np.ndarray

_LABELS = "axis_labels"  # the key in a frame's attrs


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

    def copy(self) -> "Samples":
        return Samples(self, self.axis_labels)

    def update(self, other: Any = (), /, **arrays: Any) -> None:
        """Draws of another fit bring their labels. Plain arrays take those of what they replace."""
        if isinstance(other, Samples):
            kept = {name: x for name, x in self.axis_labels.items() if name not in other}
            ours = self.keys() - other.keys()
            brought = {name: x for name, x in other.axis_labels.items() if name not in ours}
            self.axis_labels = kept | brought
        super().update(other, **arrays)

    def __ior__(self, other: Any) -> "Samples":  # type: ignore[override]
        self.update(other)
        return self

    def __or__(self, other: Any) -> "Samples":  # type: ignore[override]
        return self.copy().__ior__(other)

    def __ror__(self, other: Any) -> "Samples":  # type: ignore[override]
        return Samples(other).__ior__(self)

    def __repr__(self) -> str:
        return f"Samples({', '.join(f'{name}: {np.shape(x)}' for name, x in self.items())})"


def labels_of(post: Any) -> AxisLabels:
    """What the axes run over in a fit, or in the samples or the frame that it gave."""
    if isinstance(post, Draws):
        frames = formulas_of(post).labels if dialect_of(post) == "ulam" else {}
        return {**frames, **post.layout.axis_labels}
    if isinstance(post, Samples):
        return post.axis_labels
    return json.loads(getattr(post, "attrs", {}).get(_LABELS, "{}"))


def as_attrs(labels: AxisLabels) -> dict[str, str]:
    """As one text, since pandas copies attrs deeply for every column that is read."""
    return {_LABELS: json.dumps(dict(labels))} if labels else {}


def is_list_of_quantities(source: Any) -> bool:
    """Whether a list seems to hold each quantity's draws, as [a, b] does, and not each draw."""
    if not isinstance(source, list | tuple) or not source:
        return False
    return all(getattr(x, "ndim", 0) == 1 and len(x) > len(source) for x in source)


def warn_if_list_of_quantities(source: Any, advice: str) -> None:
    if is_list_of_quantities(source):
        warn(
            f"The list is read as {len(source):,} draws of {len(source[0]):,} cells. If it holds"
            f" the draws of several quantities, {advice}."
        )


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

"""One name, and one list of labels, for the axes that several arrays share."""

from collections.abc import Sequence

from instan.files.layout import Layout


class SharedAxes:
    """`labels` has those along each name given out so far, or the numbers from 1."""

    def __init__(self, layout: Layout) -> None:
        self.dims, self.axis_labels = layout.dims(), dict(layout.axis_labels)
        self.labels: dict[str, Sequence[str | int]] = {}

    def of(self, variable: str, shape: Sequence[int]) -> list[str]:
        """The names of its axes. One that differs from the rest of its dimension has its own."""
        dims, names = self.dims.get(variable, ()), []
        own = dict(enumerate(self.axis_labels.get(variable, ())))
        for axis, extent in enumerate(shape):
            name = private = f"{variable}_dim_{axis}"
            if len(dims) == len(shape):
                repeats = list(dims[:axis]).count(dims[axis])
                name = f"{dims[axis]}_{repeats + 1}" if repeats else dims[axis]
            labels = list(own.get(axis) or ()) or range(1, extent + 1)
            known = self.labels.get(name, labels)
            if len(known) != extent or (own.get(axis) and known not in (labels, _numbers(known))):
                name, known = private, labels
            self.labels[name] = labels if own.get(axis) else known
            names.append(name)
        return names


def _numbers(labels: Sequence[str | int]) -> range:
    return range(1, len(labels) + 1)

"""Putting a user's values for each row in step with the rows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from instan.errors import warn
from instan.files import indexed


def warn_of_order(name: str, verb: str = "is") -> None:
    warn(
        f"The index of {name} {verb} that of the rows in another order, and it is taken by"
        " position. To match by index, reindex it; to keep its order, pass .to_numpy()."
    )


class RowOrder(NamedTuple):
    """The pandas index that the rows came with, if any, and which of them were `kept`."""

    labels: Any = None
    kept: np.ndarray | None = None

    @classmethod
    def of(cls, values: Iterable[Any], from_file: bool = False) -> RowOrder:
        """That of the first series or frame. A file's rows count from 0, as pandas reads them."""
        values = list(values)
        labels = next((x.index for x in values if hasattr(x, "iloc")), None)
        if labels is None and from_file:
            labels = next((range(len(x)) for x in values if getattr(x, "ndim", 0)), None)
        return cls(labels)

    def index_of(self, count: int) -> Any:
        """For a table with a row for each of these, so that its columns can join the user's."""
        import pandas as pd

        whole = count if self.kept is None else len(self.kept)
        is_known = isinstance(self.labels, pd.Index) and len(self.labels) == whole
        index = self.labels if is_known else pd.RangeIndex(whole)
        index = index if self.kept is None else index[self.kept]
        return index if len(index) == count else pd.RangeIndex(count)

    def matched(self, name: str, value: Any) -> Any:
        """A series that has the rows' labels in another order is sorted, if those are text.

        Numbers may be left over from another frame, so either reading could be the wrong one.
        """
        own, ours = value.index if hasattr(value, "iloc") else None, self.labels
        if own is None or ours is None:
            return value
        if isinstance(ours, range):
            import pandas as pd

            ours = pd.RangeIndex(ours)
        if self.kept is not None and len(own) != len(ours):
            ours = ours[self.kept]
        is_alike = len(own) == len(ours) and own.is_unique and ours.is_unique
        if not is_alike or own.equals(ours) or not own.isin(ours).all():
            return value
        if indexed.has_text(value, 0):
            return value.loc[ours]
        warn_of_order(name)
        return value

    def fitted(self, name: str, value: Any) -> Any:
        """`matched`, and less any rows that were left out."""
        value = self.matched(name, value)
        if self.kept is None or self.kept.all() or np.shape(value) != self.kept.shape:
            return value
        return value[self.kept] if hasattr(value, "iloc") else np.asarray(value)[self.kept]

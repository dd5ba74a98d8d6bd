"""The table that `precis` returns."""

from __future__ import annotations

from typing import Any

from instan.results.display.frames import Table

# What earlier printings of the book call the diagnostics.
_OLDER = {"n_eff": "ess_bulk", "Rhat4": "rhat", "Rhat": "rhat"}


class Precis(Table):
    """A `Table` whose diagnostics answer to `n_eff` and `Rhat4` too."""

    @property
    def _constructor(self) -> type[Table]:
        return Precis

    @staticmethod
    def spelt(key: Any) -> Any:
        if isinstance(key, list):
            return [Precis.spelt(each) for each in key]
        return _OLDER.get(key, key) if isinstance(key, str) else key

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self.spelt(key))

    n_eff = property(lambda self: self["ess_bulk"])
    Rhat4 = Rhat = property(lambda self: self["rhat"])

    @property
    def loc(self) -> Any:
        return _Cells(super().loc)


class _Cells:
    """pandas' `loc`, with the older names of columns."""

    def __init__(self, loc: Any) -> None:
        self._loc = loc

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loc, name)

    def __call__(self, axis: Any = None) -> Any:
        return self._loc(axis)

    def __getitem__(self, key: Any) -> Any:
        both = isinstance(key, tuple) and len(key) == 2
        return self._loc[(key[0], Precis.spelt(key[1])) if both else key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._loc[key] = value

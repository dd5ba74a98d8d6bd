"""Frames that hold full precision and print rounded."""

from __future__ import annotations

import html
import numbers
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from instan.results.display.digits import lined_up, rounded
from instan.results.verdict import WIDTH

_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {"[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}


class Table(pd.DataFrame):
    """A pandas frame. Printing and the exports round it; `notes` are printed below it."""

    _metadata = ["notes", "_decimals", "_rounds"]
    notes: Sequence[str] = ()
    _decimals: Any = None  # for each cell of...
    _rounds: Any = None  # ...the table as it was made

    @property
    def _constructor(self) -> type[Self]:
        return type(self)

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        digits: Mapping[Any, Any] | int | None = None,
        notes: Sequence[str] = (),
    ) -> Self:
        """`digits` gives the decimals of all columns, or of some: one count, or one a row."""
        table = cls(frame)
        if not isinstance(digits, Mapping):
            digits = {} if digits is None else dict.fromkeys(frame.columns, digits)
        table.notes, table._rounds = list(notes), pd.DataFrame(frame, copy=True)
        table._decimals = pd.DataFrame(dict(digits), index=frame.index, dtype=float)
        return table

    def transpose(self, *args: Any, **options: Any) -> Table:
        table = super().transpose(*args, **options)
        table._rounds = table._decimals = None
        if self._rounds is not None and self._rounds.index.is_unique:
            table._rounds, table._decimals = self._rounds.T, self._decimals.T
            table._decimals = table._decimals.reindex(table._rounds.index)
        return table

    def shown(self) -> pd.DataFrame:
        """The text of each cell."""
        texts = [
            [_text(*pair) for pair in zip(column, self._decimals_of(column), strict=True)]
            for _, column in self.items()
        ]
        cells = np.array(texts, object).reshape(self.shape[::-1]).T
        return pd.DataFrame(cells, index=self.index, columns=self.columns)

    def _decimals_of(self, column: pd.Series) -> np.ndarray:
        """Rounding follows a cell through selection and sorting, but not through arithmetic."""
        none = np.full(len(column), np.nan)
        if self._decimals is None or column.name not in self._decimals or self._rounds.empty:
            return none
        places = self._places([column.name])
        kept = self._rounds[column.name].to_numpy()[places] == column.to_numpy()
        return np.where(kept, self._decimals[column.name].to_numpy()[places], np.nan)

    def _places(self, columns: Sequence[Any]) -> np.ndarray:
        """Where each row stood at first. The `columns` tell apart those that share a label."""
        if self._rounds.index.is_unique:
            return self._rounds.index.get_indexer(self.index)
        made, now = (pd.util.hash_pandas_object(x[list(columns)]) for x in (self._rounds, self))
        firsts = np.flatnonzero(~made.duplicated())
        return firsts[pd.Index(made.iloc[firsts]).get_indexer(pd.Index(now))]

    def __repr__(self) -> str:
        rows = {key: pd.get_option(f"display.{key}") for key in ("max_rows", "min_rows")}
        notes = [textwrap.fill(note, WIDTH, break_on_hyphens=False) for note in self.notes]
        if self.empty:
            return "\n".join(["The table is empty.", *notes])
        return "\n".join([self.shown().apply(lined_up).to_string(**rows), *notes])

    def _repr_html_(self) -> str:
        return self.to_html(max_rows=pd.get_option("display.max_rows"))

    def to_html(self, buf: Any = None, **options: Any) -> Any:
        notes = [f"<p>{html.escape(note)}</p>" for note in self.notes]
        return _deliver([self.shown().to_html(**{"border": 0, **options}), *notes], buf)

    def to_markdown(self, buf: Any = None) -> Any:  # type: ignore[override, unused-ignore]
        """A pipe table, returned or written to a path or file."""
        rows = [[escape_markdown(cell) for cell in row] for row in self.rows()]
        widths = [max(4, *map(len, column)) for column in zip(*rows, strict=True)]
        rule = [":".ljust(widths[0], "-"), *(":".rjust(width, "-") for width in widths[1:])]
        lines = [
            f"| {' | '.join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])} |"
            for name, *cells in (rows[0], rule, *rows[1:])
        ]
        return _deliver([*lines, *(f"\n{escape_markdown(note)}" for note in self.notes)], buf)

    def to_latex(self, buf: Any = None) -> Any:  # type: ignore[override, unused-ignore]
        """A `tabular` that needs no package, returned or written to a path or file."""
        head, *body = (" & ".join(map(escape_latex, row)) + r" \\" for row in self.rows())
        start = f"\\begin{{tabular}}{{l{'r' * self.shape[1]}}}"
        lines = [start, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
        return _deliver([*lines, *(f"\n{escape_latex(note)}" for note in self.notes)], buf)

    def rows(self) -> list[list[str]]:
        head = [self.index.name or "", *self.columns]
        rows = [head, *self.shown().itertuples(name=None)]
        return [[" ".join(str(cell).split()) for cell in row] for row in rows]


def _text(value: Any, decimals: float) -> str:
    if isinstance(value, numbers.Integral) or not isinstance(value, numbers.Real):
        return "" if value is None else str(value)
    return rounded(float(value), decimals)


def escape_markdown(text: str) -> str:
    # An underscore inside a word is no emphasis, and a bracket alone starts no link.
    return re.sub(r"[\\`*|<>&~$]|\[(?=.*\]\()|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def escape_latex(text: str) -> str:
    if re.fullmatch(r"-[\d.]+", text):
        return f"${text}$"
    return text.translate(str.maketrans(_LATEX))


def _deliver(lines: list[str], buf: Any) -> str | None:
    text = "\n".join(lines) + "\n"
    if buf is None:
        return text
    if hasattr(buf, "write"):
        buf.write(text)
    else:
        with open(buf, "w", encoding="utf-8") as file:
            file.write(text)
    return None

"""Named values from wherever users keep them: mappings, frames, files, or several of those."""

import contextlib
import io
import itertools
import json
import os
import re
import struct
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import jiter
import numpy as np

from instan.errors import DataError
from instan.files.categories import FROM_PANDAS
from instan.files.files import read_bytes, read_text, reading

TEXT = (".csv", ".tsv", ".tab")
SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
R_FILES = (".rda", ".rdata", ".rds")
ROW_NAMES = object()  # in place of a column's name


class Table(dict[Any, Any]):
    """Columns of one length, by name. A file's `row_names` are none of them."""

    def __init__(self, columns: Any, where: str = "The table") -> None:
        columns = list(columns)
        self.row_names = next((cells for name, cells in columns if name is ROW_NAMES), ())
        columns = [each for each in columns if each[0] is not ROW_NAMES]
        for name, count in Counter(name for name, _ in columns).items():
            if count > 1:
                raise DataError(f"{where} has {count} columns named {name}. Rename all but one.")
        super().__init__(columns)


class Values(dict[Any, Any]):
    """Values by name, and the `tables` that some of them are columns of.

    R and tables have no single numbers, so for the `unranked` names a list of one may be either.
    """

    def __init__(self) -> None:
        self.tables: list[Table] = []
        self.unranked: set[Any] = set()
        self.from_file = False  # whether any source was one
        self._clashes: set[Any] = set()
        self._indices: set[Any] = set()

    def note_index(self, source: Any) -> None:
        self._indices.update(getattr(getattr(source, "index", None), "names", ()))

    def index_hint(self, name: str) -> str:
        """For a name that is absent because it is a frame's index, the remedy."""
        hint = f" {name} is the frame's index. Make it a column with reset_index()."
        return hint if name in self._indices else ""

    @property
    def index_hints(self) -> dict[str, str]:
        return {name: self.index_hint(name) for name in self._indices}

    def add(self, values: Mapping[Any, Any], unranked: bool = False) -> None:
        if isinstance(values, Table):
            self.tables.append(values)
        if unranked or isinstance(values, Table):
            self.unranked.update(values)
        for name, value in values.items():
            if name in self and not _same(self.get(name), value):
                self._clashes.add(name)
            self[name] = value

    def copy(self) -> "Values":
        twin = Values()
        twin.update(self.items())
        vars(twin).update(vars(self))
        return twin

    def __getitem__(self, name: Any) -> Any:
        # Only a name that is used has to be settled.
        if name in self._clashes:
            lengths = {len(table[name]) for table in self.tables if name in table}
            hint = " A table of groups takes their labels as its index: frame.set_index(...)."
            raise DataError(
                f"Two sources give different values for {name}. Keep one."
                + hint * (len(lengths) > 1)
            )
        return super().__getitem__(name)


def _same(one: Any, other: Any) -> bool:
    try:
        return np.array_equal(one, other)
    except (TypeError, ValueError):
        return False


def read_values(source: Any, needed: Collection[str] = (), partial: bool = False) -> Values:
    """Values by name from nothing, a mapping, a frame, a file's path, or a list of those.

    Of a workbook's sheets, the one with the `needed` names is read; or with any, if `partial`.
    """
    if isinstance(source, Values):
        return source
    values, workbooks = Values(), []
    for each in source if isinstance(source, list | tuple) else [source]:
        values.from_file |= isinstance(each, str | os.PathLike)
        if not isinstance(each, str | os.PathLike):
            values.add({} if each is None else _as_mapping(each, needed))
            values.note_index(each)
        elif Path(each).suffix.lower() in SHEETS:
            workbooks.append(Path(each))
        else:
            _add_file(values, Path(each))
    lacking = [name for name in needed if name not in values]
    for path in workbooks:
        from instan.files.tables import read_needed_sheet

        values.add(read_needed_sheet(path, lacking, partial))
    return values


def _as_mapping(source: Any, needed: Collection[str] = ()) -> Mapping[Any, Any]:
    if hasattr(source, "iloc") and source.ndim == 1:  # a pandas Series: a row, or a column
        if source.name not in needed and all(isinstance(name, str) for name in source.index):
            return Table((name, np.asarray([cell])) for name, cell in source.items())
        if isinstance(source.name, str):
            return Table([(source.name, source)])
    if hasattr(source, "data_vars"):  # xarray, whose coordinates are data too
        return source.variables
    if isinstance(source, Mapping):
        return source
    fields = getattr(getattr(source, "dtype", None), "names", None)
    names = fields or getattr(source, "column_names", getattr(source, "columns", None))
    if names is None:
        raise DataError(
            "Data must be a mapping from names to values, a data frame, the path of a file, or a"
            f" list of those, not {type(source).__name__}."
        )
    return Table((name, source[name]) for name in names)


def _add_file(values: Values, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return values.add(parse_json(read_bytes(path), path))
    from instan.files import rdump, tables

    if suffix in PARQUET:
        values.add(_as_mapping(tables.read_parquet(path)))
    elif suffix in R_FILES:
        objects = tables.read_r_file(path)
        only: Any = next(iter(objects.values())) if len(objects) == 1 else None
        if isinstance(only, dict) or hasattr(only, "columns"):  # whose members are the data
            objects = {name: only for name in objects if name not in only}
            values.add(_as_mapping(only), unranked=True)
        values.add(objects, unranked=True)
    elif suffix in TEXT:
        values.add(tables.parse_delimited(read_bytes(path), str(path)))
    elif (text := read_text(path)).lstrip().startswith("{"):
        values.add(parse_json(text.encode(), path))
    elif suffix == ".r" or "<-" in text:
        values.add(rdump.parse_dump(text, str(path)), unranked=True)
    else:
        values.add(tables.parse_delimited(text.encode(), str(path)))


def parse_json(content: bytes, path: Path) -> dict[str, Any]:
    form = 'It should hold one object, such as {"N": 2, "y": [1.5, 3]}.'
    with reading(path, "JSON"):
        if (encoding := json.detect_encoding(content)) != "utf-8":
            content = content.decode(encoding).encode()
    try:
        values = jiter.from_json(content, allow_inf_nan=True, catch_duplicate_keys=True)
    except ValueError as error:
        raise DataError(_json_fault(path, content, str(error), form)) from None
    if not isinstance(values, dict):
        raise DataError(f"{path} does not name its values. {form} {FROM_PANDAS}")
    return {name: _packed(value) for name, value in values.items()}


def _packed(value: Any) -> Any:
    """Rows of numbers as a matrix, in a third of the time that NumPy takes. Anything else stays."""
    match value:
        case [[_, *_] as first, *_]:
            with contextlib.suppress(struct.error, TypeError):
                cells, row = io.BytesIO(), struct.Struct(f"{len(first)}d")
                cells.writelines(itertools.starmap(row.pack, value))
                return np.frombuffer(cells.getvalue()).reshape(len(value), len(first))
    return value


def _json_fault(path: Path, content: bytes, message: str, form: str) -> str:
    if twice := re.match(r'Detected duplicate key "(.*)"', message):
        return f"{path} gives {twice[1]} twice. Keep one."
    if "unicode" in message:
        return f"{path} is not UTF-8 text. Save it as JSON in UTF-8."
    cause, *place = re.split(r" at line (\d+) column (\d+)$", message)
    where = ""
    if place:
        line, column = content.split(b"\n")[int(place[0]) - 1], max(int(place[1]), 1)
        rest = line[column - 1 :][:30].decode(errors="replace").rstrip()
        there = "ends" if "EOF" in cause else f"reads {rest!r}"
        where = f" at line {place[0]}, column {column}, where it {there}"
    return (
        f"{path} is not valid JSON{where}: {cause}. {form} JSON has no comments, and no comma after"
        " the last item."
    )

"""Tables on disk: CSV and its kin, spreadsheets, Parquet and R's files."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.errors import DataError
from instan.files import bulk, grid
from instan.files.files import PathLike, as_text, read_bytes, reading, require
from instan.files.labels import abridged, bare
from instan.files.sources import PARQUET, R_FILES, SHEETS, Table

if TYPE_CHECKING:
    import pandas as pd

# The bytes from which pandas splits a text sooner, without its import and with it.
_LONG_FOR_FRAME, _LONG = 100_000, 4_000_000


def read_table(
    path: PathLike,
    *,
    part: str | None = None,
    header: bool = True,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """A frame from a CSV, TSV, Excel, Parquet, .rda or .rds file. Missing cells are NaN.

    `part` names a workbook's sheet or an R file's object. The separator and the decimal mark are
    found from the file; a column whose numbers they leave in doubt stays text.
    """
    import pandas as pd

    suffix = Path(path).suffix.lower()
    if suffix in PARQUET:
        return read_parquet(path)
    if suffix in R_FILES:
        objects = read_r_file(path)
        found = objects[_choose(list(objects), part, path, "objects")]
        with reading(path, "a table"):
            return as_frame(found)
    if suffix in SHEETS:
        sheets = read_sheets(path)
        rows = sheets[_choose(list(sheets), part, path, "sheets")]
        return pd.DataFrame(_sheet_table(rows, str(path), header, decimal))
    content = read_bytes(path)
    if encoding != "utf-8-sig":
        content = as_text(content, path, encoding).encode()
    table = parse_delimited(content, str(path), header, separator, decimal, for_frame=True)
    return pd.DataFrame(table, copy=False)


def as_frame(found: Any) -> pd.DataFrame:
    """An object of R's, with NumPy's types: pandas' nullable ones make arrays of objects."""
    import pandas as pd

    frame = pd.DataFrame(found.to_pandas() if hasattr(found, "to_pandas") else found)
    plain = {
        name: float if column.hasnans else {"i": int, "b": bool}[column.dtype.kind]
        for name, column in frame.items()
        if column.dtype.kind in "ib"
    }
    return frame.astype(plain)


def _take_for_frame(distinct: np.ndarray, codes: np.ndarray) -> Any:
    """pandas takes long over each text that it is given, so it gets each only once."""
    import pandas as pd

    return (pd.Index(distinct) if distinct.dtype == object else distinct).take(codes)


def parse_delimited(
    content: bytes,
    where: str,
    header: bool = True,
    separator: str | None = None,
    decimal: str | None = None,
    for_frame: bool = False,
) -> Table:
    """`for_frame` says that the columns are bound for pandas, whose import then costs nothing."""
    cells = None
    if len(content) > (_LONG_FOR_FRAME if for_frame else _LONG):
        cells = bulk.split(content, header, separator, decimal)
    if cells is None:
        rows, separator = grid.split_text(as_text(content, where), where, separator)
        cells = grid.split_rows(rows, where, header, decimal, separator)
    if for_frame:
        return Table(grid.read_columns(cells, where, _take_for_frame), where)
    return Table(grid.read_columns(cells, where), where)


def _sheet_table(
    rows: list[grid.Row], where: str, header: bool = True, decimal: str | None = None
) -> Table:
    return Table(grid.read_columns(grid.split_rows(rows, where, header, decimal), where), where)


def read_sheets(path: PathLike) -> dict[str, list[grid.Row]]:
    """The cells of each sheet that has any, as text."""
    calamine = require("python_calamine", "files")
    with reading(path, "a workbook"), open(path, "rb") as file:
        book = calamine.load_workbook(file)
        sheets = {x: book.get_sheet_by_name(x, load_merged_cells=False) for x in book.sheet_names}
        filled = [name for name, found in sheets.items() if found.height] or list(sheets)[:1]
        cells = {name: sheets[name].to_python(skip_empty_area=False) for name in filled}
    return {name: [list(map(_cell_text, row)) for row in rows] for name, rows in cells.items()}


def read_needed_sheet(path: Path, needed: Collection[str], partial: bool) -> Table:
    """The one sheet that has the needed names: as many as the workbook has, or if `partial`, any.

    Only headers count, and a name need only look alike, so that a slip in the right sheet is
    reported and never leads to another.
    """
    sheets = read_sheets(path)
    headers = {name: grid.header_of(rows) for name, rows in sheets.items()}
    held = {name: {*map(bare, needed)} & {*map(bare, names)} for name, names in headers.items()}
    wanted = set().union(*held.values())
    fitting = [name for name in sheets if held[name] == wanted or (partial and held[name])]
    if len(fitting) != 1:
        names = ", ".join(name for name in needed if bare(name) in wanted)
        fault = f"Several sheets of {path} could be meant"
        if not fitting:
            fault = f"No sheet of {path} has all of {names}"
        listed = [f"{x!r} ({abridged([n[:30] for n in headers[x]], 6)})" for x in fitting or sheets]
        raise DataError(
            f"{fault}: {', '.join(listed)}. Choose with instan.read_table(path, part=...), or save"
            " a sheet as a file of its own."
        )
    where = f"sheet {fitting[0]!r} of {path}" if len(sheets) > 1 else str(path)
    return _sheet_table(sheets[fitting[0]], where)


def _cell_text(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def read_parquet(path: PathLike) -> pd.DataFrame:
    parquet = require("pyarrow.parquet", "files")
    with reading(path, "Parquet"), open(path, "rb") as file:
        return parquet.read_table(file).to_pandas()


def read_r_file(path: PathLike) -> dict[str, Any]:
    """The objects of an .rda file by name, or the one of an .rds file under the file's name."""
    import rdata

    path = Path(path)
    with reading(path, "R data"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of unknown classes, which arrive as what underlies them
        found = rdata.conversion.convert(
            rdata.parser.parse_data(path.read_bytes(), extension=path.suffix.lower()),
            default_encoding="utf-8",
        )
    return _plain_names({path.stem: found} if path.suffix.lower() == ".rds" else found)


def _plain_names(found: Any) -> Any:
    """rdata's names are NumPy strings, which print with their type."""
    if isinstance(found, dict):
        return {str(name): _plain_names(value) for name, value in found.items()}
    if hasattr(found, "columns"):
        return found.rename(columns=str)
    return found


def _choose(names: list[str], name: str | None, path: PathLike, kinds: str) -> str:
    if name is None and len(names) == 1:
        return names[0]
    if name is None or name not in names:
        raise DataError(
            f"{path} holds the {kinds} {', '.join(map(repr, names))}."
            " Choose one with instan.read_table(path, part=...)."
        )
    return name

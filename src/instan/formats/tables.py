"""Tables on disk: CSV and its kin, spreadsheets, Parquet and R's files."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.errors import DataError, InstanWarning
from instan.formats import bulk, grid
from instan.formats.files import PathLike, as_text, read_bytes, reading, require
from instan.formats.sources import PARQUET, R_FILES, SHEETS, Table

if TYPE_CHECKING:
    import pandas as pd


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
        if isinstance(found, pd.DataFrame):
            return found
        with reading(path, "a table"):
            return pd.DataFrame(found.to_pandas() if hasattr(found, "to_pandas") else found)
    if suffix in SHEETS:
        return pd.DataFrame(read_sheet(path, part, header, decimal))
    content = read_bytes(path)
    if encoding != "utf-8-sig":
        content = as_text(content, path, encoding).encode()

    def repeat(distinct: np.ndarray, codes: np.ndarray) -> Any:
        """pandas takes long over each text that it is given, so it gets each only once."""
        return (pd.Index(distinct) if distinct.dtype == object else distinct).take(codes)

    table = parse_delimited(content, str(path), header, separator, decimal, repeat)
    return pd.DataFrame(table, copy=False)


def parse_delimited(
    content: bytes,
    where: str,
    header: bool = True,
    separator: str | None = None,
    decimal: str | None = None,
    repeat: bulk.Repeat = np.take,
) -> Table:
    is_long = header and bulk.pays(len(content))
    if is_long and (found := bulk.columns(content, separator, decimal, repeat)):
        return Table(found, where)
    rows, separator = grid.split_text(as_text(content, where), where, separator)
    return Table(grid.find_columns(rows, where, header, decimal, separator), where)


def read_sheet(
    path: PathLike, sheet: str | None = None, header: bool = True, decimal: str | None = None
) -> Table:
    calamine = require("python_calamine", "files")
    with reading(path, "a workbook"), open(path, "rb") as file:
        book = calamine.load_workbook(file)
        sheets = {x: book.get_sheet_by_name(x, load_merged_cells=False) for x in book.sheet_names}
        filled = [name for name, found in sheets.items() if found.height] or list(sheets)[:1]
        if sheet is None and len(filled) > 1:
            sheet = max(filled, key=lambda name: sheets[name].height * sheets[name].width)
            others = ", ".join(repr(name) for name in filled if name != sheet)
            warnings.warn(
                f"Read the largest sheet, {sheet!r}, of {path}, and not {others}."
                " instan.read_table(path, part=...) chooses one.",
                InstanWarning,
                stacklevel=2,
            )
        cells = sheets[_choose(filled, sheet, path, "sheets")].to_python(skip_empty_area=False)
    rows: list[grid.Row] = [[_cell_text(cell) for cell in row] for row in cells]
    return Table(grid.find_columns(rows, str(path), header, decimal), str(path))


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

"""The data sets of *Statistical Rethinking* and of the R package `bsda`."""

import difflib
import os
from pathlib import Path
from typing import Any

from instan.errors import DataError

SOURCES = {
    "rethinking": "https://raw.githubusercontent.com/rmcelreath/rethinking"
    "/ac1b3b2cda83f3e14096e2d997a6e30ad109eeee/data/",
    "bsda": "https://raw.githubusercontent.com/MansMeg/BSDA"
    "/70fc894d67645923f0ef4faf82a21ecbd1906226/rpackage/data/",
}
# The one file with two tables.
_PARTS = dict.fromkeys(("kl_dyads", "kl_households"), "KosterLeckie")


def registry() -> dict[str, tuple[str, str, str]]:
    """For each data set its package, its file and the file's hash."""
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()[1:]
    entries = [(*path.split("/"), digest) for path, digest in map(str.split, lines)]
    return {Path(file).stem: (package, file, digest) for package, file, digest in entries}


def data(name: str | None = None) -> Any:
    """A data set as a pandas frame, or without a name, the list of them.

    It is read from the folder that INSTAN_DATA names if it is there, and otherwise downloaded
    once. A vector is a Series, a program is text, and several things come by name.
    """
    known = registry()
    names = sorted([*known, *_PARTS], key=str.lower)
    if name is None:
        return names
    if name not in names:
        near = difflib.get_close_matches(
            str(name).lower(), folded := {n.lower(): n for n in names}, 2
        )
        meant = " or ".join(folded[each] for each in sorted(near))
        hint = f"Did you mean {meant}?" if near else "instan.data() lists them."
        raise DataError(f"There is no data set {name}. {hint}")
    found = _read(_fetch(*known[_PARTS.get(name, name)]))
    return found[name] if name in _PARTS else found


def _read(path: Path) -> Any:
    from instan.files.rdump import parse_dump
    from instan.files.tables import read_r_file, read_table

    if path.suffix == ".csv":
        return read_table(path, decimal=".").rename(columns=lambda column: column.replace(" ", "."))
    is_dump = path.suffix == ".R"
    objects = parse_dump(path.read_text("utf-8"), str(path)) if is_dump else read_r_file(path)
    found = {name: _plain(name, value) for name, value in objects.items()}
    return found.popitem()[1] if len(found) == 1 else found


def _plain(name: str, value: Any) -> Any:
    from instan.files.tables import as_frame

    if isinstance(value, dict):  # a list of R's, such as a tree
        return value
    table = as_frame(value).rename_axis(index=None, columns=None)
    if value.ndim > 1:
        return table
    is_text = value.size == 1 and value.dtype.kind == "U"
    return value.item() if is_text else table[0].rename(name)


def _fetch(package: str, file: str, digest: str) -> Path:
    import pooch

    from instan.compiler.backend.cache import folder

    local = os.environ.get("INSTAN_DATA")
    for path in (Path(local, package, file), Path(local, file)) if local else ():
        if path.is_file():
            if pooch.file_hash(str(path)) != digest:
                raise DataError(
                    f"{path} is not the published {file}: its hash differs. Remove it, or read it"
                    " as a file of your own."
                )
            return path
    url, cache = SOURCES[package] + file, folder() / "data"
    try:
        return Path(pooch.retrieve(url, f"sha256:{digest}", file, cache))
    except (OSError, ValueError) as error:
        cause = "its hash differs" if isinstance(error, ValueError) else type(error).__name__
        raise DataError(
            f"Cannot get {file} ({cause}). Download {url} and put it in {cache}, or in a folder"
            " that the environment variable INSTAN_DATA names."
        ) from None

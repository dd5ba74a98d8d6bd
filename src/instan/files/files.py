"""Reading and writing files, with errors that a user can act on."""

import contextlib
import importlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from instan.errors import DataError, InstanError

PathLike = str | os.PathLike[str]


def require(module: str, extra: str) -> Any:
    """Import a library that comes with one of instan's extras."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InstanError(
            f'This needs {error.name}, which comes with the extra "{extra}".'
            f' In a clone of instan, run: pip install ".[{extra}]"'
        ) from None


@contextlib.contextmanager
def reading(path: PathLike, kind: str) -> Iterator[None]:
    """Report as a `DataError` whatever a library raises for a file that it cannot read."""
    try:
        yield
    except (InstanError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise DataError(f"Cannot read {path}: {error.strerror}.") from None
        raise DataError(f"Cannot read {path} as {kind}: {error}") from None


def read_bytes(path: PathLike) -> bytes:
    with reading(path, "text"), open(path, "rb") as file:
        return file.read()


def as_text(content: bytes, path: PathLike, encoding: str = "utf-8-sig") -> str:
    with reading(path, "text"):
        try:
            return io.TextIOWrapper(io.BytesIO(content), encoding).read()
        except UnicodeDecodeError as error:
            line = error.object[: error.start].count(b"\n") + 1
            raise DataError(
                f"{path} is not {error.encoding.upper()} text, as line {line} shows."
                ' Save it again as UTF-8 (in Excel, "CSV UTF-8").'
            ) from None


def read_text(path: PathLike) -> str:
    return as_text(read_bytes(path), path)


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InstanError(f"Cannot write {path}: {error.strerror}.") from None


def check_writable(path: PathLike) -> None:
    """Fail before a long run rather than after it."""
    # On Windows, `tempfile` answers a refusal by trying two billion other names.
    with writing(path):
        draft = _draft(_target(path))
        draft.touch(exist_ok=False)
        draft.unlink()


def make_folder(folder: PathLike) -> Path:
    with writing(folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder)


def _target(path: PathLike) -> Path:
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InstanError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    return target


def _draft(target: Path) -> Path:
    return target.with_name(f".instan-{os.urandom(6).hex()}.part")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once all of it is on the disk."""
    with writing(path):
        target = _target(path)
        draft = _draft(target)
        try:
            with draft.open("xb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

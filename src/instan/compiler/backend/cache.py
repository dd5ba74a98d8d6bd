"""Compiled code on disk. Whatever goes wrong here costs time, and nothing else."""

import functools
import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite

from instan.compiler.backend.machine import host

# Past this many entries, the older half is removed.
MAX_ENTRIES = 4000
_DIGEST_SIZE = 32


def folder() -> Path:
    if chosen := os.environ.get("INSTAN_CACHE"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("instan")


def _sources(package: str) -> Iterator[tuple[str, int, int]]:
    for entry in os.scandir(package):
        if entry.name.endswith(".py"):
            yield entry.name, entry.stat().st_size, entry.stat().st_mtime_ns
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry.path)


@functools.cache
def _build() -> str:
    """What all compiled code depends on: this processor, LLVM, and instan's own source."""
    sources = _sources(str(Path(__file__).parents[2]))
    facts = host(), llvmlite.__version__, sys.version_info[:2], sorted(sources)
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _name(key: object) -> str:
    return hashlib.sha256(ascii((_build(), key)).encode()).hexdigest()[:40] + ".code"


def _digest(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def read(key: object) -> tuple[Any, bytes] | None:
    """The notes and the object file kept under a key, if they are whole and this user's own."""
    name = _name(key)
    with suppress(OSError), open(folder() / name, "rb") as file:
        status, entry = os.fstat(file.fileno()), file.read()
        foreign = hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022)
        digest, content = entry[:_DIGEST_SIZE], entry[_DIGEST_SIZE:]
        if not foreign and digest == _digest(name, content):
            notes, code = content.split(b"\n", 1)
            return json.loads(notes), code
    return None


def write(key: object, notes: Any, code: bytes) -> None:
    name, content = _name(key), json.dumps(notes).encode() + b"\n" + code
    partial = folder() / f"{name}.{os.urandom(6).hex()}.partial"
    with suppress(OSError):
        try:
            folder().mkdir(0o700, parents=True, exist_ok=True)
            partial.touch(0o600, exist_ok=False)
            partial.write_bytes(_digest(name, content) + content)
            partial.replace(folder() / name)
        finally:
            partial.unlink(missing_ok=True)
        _prune()


def _prune() -> None:
    entries = [e for e in os.scandir(folder()) if e.name[40:45] == ".code"]
    if len(entries) > MAX_ENTRIES:
        for entry in sorted(entries, key=lambda e: e.stat().st_mtime)[: MAX_ENTRIES // 2]:
            os.unlink(entry)

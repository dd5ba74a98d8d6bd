"""A file of warm-up's slow windows, so that a run that was killed need not make them again.

Warm-up is deterministic. So a second run repeats its quick parts, such as the fits between windows,
and looks each window up by a digest of all that decides it. What it does not find, it makes.
"""

import contextlib
import hashlib
import struct
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from instan.compiler.ir.subset import Array
from instan.inference.nuts.trees import HALVINGS, Stretch, advance
from instan.inference.state import capture
from instan.inference.team import Team

SLOW = 0.5  # seconds of a window that is worth its place on the disk
_HEADER = struct.Struct("<32sQQI")  # the digest, the seed, the numbers' bytes, and their CRC
_COUNTS = "gradients", "iteration", "transition"
_MOVED = (*_COUNTS, "value", "log_density", "step", "patience", "surplus")


class Journal:
    """`run` stands for the program, the data and the settings."""

    def __init__(self, path: Path, run: bytes, seed: int) -> None:
        self.path, self.run, self.seed = path, run, seed

    def window(
        self, team: Team, count: int, thin: int = 1, skip: int = 0, gradients: bool = True
    ) -> Stretch:
        """What `advance` would return, with the chains where it would leave them."""
        assert gradients
        key = self._key(team, count, thin, skip)
        if (numbers := self._find(key)) is not None:
            shape = len(team.chains), len(range(skip, count, thin))
            widths = team.dimension, team.dimension, HALVINGS + 1
            stretch = Stretch(*(np.empty((*shape, width)) for width in widths))
            if _replay(team, numbers, stretch):
                return stretch
        start = time.monotonic()
        stretch = advance(team, count, thin, skip, gradients=True)
        if time.monotonic() - start >= SLOW:
            self._add(key, np.concatenate([x.ravel() for x in (*_ends(team), *stretch)]))
        return stretch

    def _key(self, team: Team, *lengths: int) -> bytes:
        digest = hashlib.sha256(self.run + repr(lengths).encode())
        for part in (*capture(team).values(), [(c.target, c.patience) for c in team.chains]):
            digest.update(np.asarray(part).tobytes())
        return digest.digest()

    def _find(self, wanted: bytes) -> Array | None:
        with contextlib.suppress(OSError), open(self.path, "rb") as file:
            for key, _, size, crc in _headers(file):
                if key == wanted and zlib.crc32(content := file.read(size)) == crc:
                    return np.frombuffer(content, "<f8", size // 8)
        return None

    def _add(self, key: bytes, numbers: Array) -> None:
        content = numbers.astype("<f8", copy=False).data
        # A full disk is no reason to end the run. The checkpoint that follows will say so.
        with contextlib.suppress(OSError), open(self.path, "a+b") as file:
            file.truncate(max((file.tell() + size for _, _, size, _ in _headers(file)), default=0))
            file.write(_HEADER.pack(key, self.seed % 2**64, content.nbytes, zlib.crc32(content)))
            file.write(content)


def last_seed(path: Path) -> int | None:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return [None, *(seed for _, seed, _, _ in _headers(file))][-1]
    return None


def _headers(file: BinaryIO) -> Iterator[tuple[bytes, int, int, int]]:
    """Of each whole record, with the file at its numbers. A kill may have cut the last short."""
    place, end = 0, file.seek(0, 2)
    while place + _HEADER.size <= end:
        file.seek(place)
        key, seed, size, crc = _HEADER.unpack(file.read(_HEADER.size))
        if (place := place + _HEADER.size + size) <= end:
            yield key, seed, size, crc


def _ends(team: Team) -> tuple[Array, Array]:
    scalars = [[getattr(chain, name) for name in _MOVED] for chain in team.chains]
    return np.array(scalars, float), np.array([chain.points[chain.here] for chain in team.chains])


def _replay(team: Team, numbers: Array, stretch: Stretch) -> bool:
    """Fill in the stretch and move the chains, if the numbers fit: machine code checks nothing."""
    scalars, points = _ends(team)
    parts = scalars, points, *stretch
    ends = np.cumsum([part.size for part in parts])
    if ends[-1] != len(numbers):
        return False
    for part, values in zip(parts, np.split(numbers, ends[:-1]), strict=True):
        part[...] = values.reshape(part.shape)
    counts = scalars[:, : len(_COUNTS)]
    if not ((counts >= 0) & (counts < 2**53)).all():
        return False
    for chain, values, point in zip(team.chains, scalars, points, strict=True):
        chain.points[chain.here] = point
        for name, value in zip(_MOVED, values, strict=True):
            setattr(chain, name, value)
    return True

"""How large a program may be."""

import contextlib
import sys
import threading
from collections.abc import Iterator

CHARACTERS = 1_000_000  # with all that it includes
NESTING = 100  # brackets and statements inside each other
DEPTH = 1_000  # levels of the tree: each operator of a long sum is one, and each `else if`
DIMENSIONS = 32  # of one array
FUNCTIONS = 2_000
INCLUDES = 200  # files read for one program
ERRORS = 50  # reported in one run
MESSAGES = 200  # past this many, further warnings are left out

_FRAMES = 30 * DEPTH
_lock = threading.Lock()


@contextlib.contextmanager
def room_to_recurse() -> Iterator[None]:
    """Lift Python's recursion limit enough for a walk over the deepest tree."""
    with _lock:
        sys.setrecursionlimit(sys.getrecursionlimit() + _FRAMES)
    try:
        yield
    finally:
        with _lock:
            sys.setrecursionlimit(sys.getrecursionlimit() - _FRAMES)

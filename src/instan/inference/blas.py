"""Keeping NumPy's linear algebra on one thread: more would spin, and give other bits."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

# BLAS does not use threads on fewer columns, so small fits need not load the controller.
_NARROW = 16
# The limit holds for the whole process, and has to be lifted in the order that it was set.
_LIMITING = threading.RLock()


@functools.cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def one_thread(columns: int) -> Iterator[None]:
    if columns <= _NARROW:
        yield
    else:
        with _LIMITING, _controller().limit(limits=1):
            yield

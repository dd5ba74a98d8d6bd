"""Progress bars, for runs long enough to need them."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

PATIENCE = 1.0


@contextlib.contextmanager
def progress_bars(show: bool | None) -> Iterator[Callable[[str, list[int], int], None] | None]:
    """A callback that draws a bar for each chain. `None` shows them in terminals and notebooks."""
    if show is None:
        show = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    start = time.monotonic()
    bars: Any = None

    def update(phase: str, done: list[int], planned: int) -> None:
        nonlocal bars
        if bars is None:
            if time.monotonic() - start < PATIENCE:
                return
            bars = stack.enter_context(_bars(len(done)))
        for task, count in zip(bars.task_ids, done, strict=True):
            description = f"chain {task + 1}, {phase}"
            if bars.tasks[task].description != description:
                bars.reset(task, description=description, completed=count)
            bars.update(task, completed=count, total=planned)
        bars.refresh()

    with contextlib.ExitStack() as stack:
        yield update if show else None


def _bars(chains: int) -> Any:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    bars = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        auto_refresh=False,
        transient=console.is_terminal,
        redirect_stdout=False,
    )
    for _ in range(chains):
        bars.add_task("")
    return bars

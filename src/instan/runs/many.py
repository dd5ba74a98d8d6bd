"""Many independent jobs, here or on any `concurrent.futures` executor."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from instan.compiler.backend.cancelling import POLL, Cancelled, cancelled_by, stop_if_cancelled
from instan.errors import SamplingError, warn
from instan.results.draws import Draws
from instan.runs.chains import Chains
from instan.runs.seeds import choose_seed, job_seeds

T = TypeVar("T")
D = TypeVar("D", bound=Draws)


def run_all(
    function: Callable[[Any], T], items: Iterable[Any], executor: Executor | None = None
) -> list[T | Exception]:
    """`function(item)` for each item, in order, with the exception in the place of each failure.

    For other processes, the function and the items must pickle, as models and fits do.
    """
    if executor is None:
        return [_outcome(function, item) for item in items]
    abandoned = threading.Event()
    if isinstance(executor, ThreadPoolExecutor):  # Ctrl-C reaches other processes by itself
        function = functools.partial(_until, abandoned, function)
    futures: list[Any] = []
    try:
        # A pool whose worker has died refuses further jobs, and that is only their failure.
        futures.extend(_outcome(executor.submit, function, item) for item in items)
        return [each if isinstance(each, Exception) else _result(each) for each in futures]
    except BaseException:
        for each in futures:
            if not isinstance(each, Exception):
                each.cancel()
        abandoned.set()
        raise


def _until(signal: threading.Event, function: Callable[[Any], T], item: Any) -> T:
    with cancelled_by(signal):
        return function(item)


def _result(future: Future[T]) -> T | Exception:
    # On Windows, Ctrl-C cannot end a wait that has no limit.
    while not future.done():
        wait([future], POLL)
        stop_if_cancelled()
    return _outcome(future.result)


def _outcome(function: Callable[..., T], *arguments: Any) -> T | Exception:
    try:
        return function(*arguments)
    except Cancelled:
        raise
    except Exception as error:
        return error


def warn_of_failures(outcomes: list[Any], consequence: str) -> None:
    failed = [i for i, each in enumerate(outcomes) if isinstance(each, Exception)]
    if failed:
        first = outcomes[failed[0]]
        warn(
            f"{len(failed)} of {len(outcomes)} fits failed, and {consequence}. The first, at index"
            f" {failed[0]}: {str(first) or type(first).__name__}"
        )


def sample_many(
    sample: Callable[..., D],
    datasets: Iterable[Any],
    executor: Executor | None,
    options: dict[str, Any],
) -> list[D | Exception]:
    if isinstance(datasets, str | Mapping) or hasattr(datasets, "columns"):
        raise TypeError("sample_many takes a list of data sets.")
    datasets = list(datasets)
    seeds = job_seeds(choose_seed(options.pop("seed", None)), len(datasets))
    jobs = zip(datasets, seeds, strict=True)
    fits = run_all(functools.partial(_sample, sample, for_jobs(options)), jobs, executor)
    warn_of_failures(fits, "the list holds their errors in their place")
    return fits


def _sample(sample: Callable[..., D], options: dict[str, Any], job: tuple[Any, int]) -> D:
    return whole(sample(job[0], seed=job[1], **options))


def for_jobs(options: Mapping[str, Any]) -> dict[str, Any]:
    """Sampling options that many fits can share."""
    for name in ("output", "output_dir"):
        if options.get(name) is not None:
            raise SamplingError(f"Many fits cannot share one {name}.")
    return {"show_progress": False, **options}


def whole(fit: D) -> D:
    """Pass on the Ctrl-C that cut a fit short, since it was meant for all the jobs."""
    if isinstance(fit.method, Chains) and fit.method.interrupted:
        raise KeyboardInterrupt
    return fit

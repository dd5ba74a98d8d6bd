"""NUTS from start to finish."""

from instan.inference.density import Density
from instan.inference.run import Progress, Run
from instan.inference.settings import Settings


def sample(density: Density, settings: Settings, progress: Progress | None = None) -> Run:
    """Warm up, then draw."""
    raise NotImplementedError


def extend(
    density: Density, settings: Settings, run: Run, count: int, progress: Progress | None = None
) -> Run:
    """`run` with `count` more iterations, as if they had been asked for at first."""
    raise NotImplementedError

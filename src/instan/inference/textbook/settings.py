"""What a user can ask of a textbook sampler."""

from dataclasses import dataclass

import numpy as np

from instan.errors import SamplingError
from instan.inference.settings import Settings, check_whole

ALGORITHMS = ("nuts", "metropolis", "hmc", "gibbs")
LONGEST_PATH = 100_000


@dataclass(frozen=True, eq=False)
class TextbookSettings(Settings):
    algorithm: str = "metropolis"
    leapfrog_steps: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.algorithm not in ALGORITHMS:
            raise SamplingError(
                f"algorithm must be one of {', '.join(ALGORITHMS)}, not {self.algorithm!r}."
            )
        check_whole("leapfrog_steps", self.leapfrog_steps, 1, LONGEST_PATH, optional=True)
        if self.leapfrog_steps is not None and self.algorithm != "hmc":
            raise SamplingError('leapfrog_steps is only for algorithm="hmc".')
        if self.algorithm != "gibbs":
            return
        if self.adapt_delta is not None:
            raise SamplingError('algorithm="gibbs" accepts every draw, so it takes no adapt_delta.')
        if np.ndim(self.metric) > 1 or str(self.metric) in ("low_rank", "dense_e"):
            raise SamplingError(
                'algorithm="gibbs" moves one coordinate at a time, so its metric must be diagonal.'
            )

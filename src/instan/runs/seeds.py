"""The seeds of runs."""

import os

import numpy as np

from instan.inference.settings import check_whole


def choose_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one that is short enough to type."""
    check_whole("seed", seed, 0, 2**63 - 2, optional=True)
    return int.from_bytes(os.urandom(4)) >> 1 if seed is None else int(seed)


def job_seeds(seed: int, count: int) -> list[int]:
    """A seed for each job, which depends on nothing but `seed` and the job's place."""
    return (np.random.SeedSequence(seed).generate_state(count, np.uint64) >> 2).tolist()

"""Draws of a program without its likelihood."""

from __future__ import annotations

from typing import Any

import numpy as np

from instan.inference import Settings
from instan.results import findings
from instan.results.draws import Draws
from instan.results.method import Method
from instan.results.problem import Problem
from instan.results.verdict import Finding
from instan.runs.chains import columns

Array = np.ndarray


class Prior(Method):
    """`stats` are those of the sampler's run, unless the draws are independent."""

    name = "prior"
    remedy = "Ask for more draws: {} effective ones are needed."

    def __init__(
        self, posterior: Problem, points: Array, seed: int, stats: Array | None = None
    ) -> None:
        super().__init__(posterior, points, seed)
        self._stats = stats

    def heading(self, draws: Draws) -> str:
        return f"The prior: {super().heading(draws)}, seed {self.seed}"

    def findings(self, draws: Draws) -> list[Finding]:
        found = super().findings(draws)
        if self._stats is None:
            return [each for each in found if each.kind not in ("r_hat", "ess", "one chain")]
        if draws.posterior.dimension:
            found += findings.transitions(columns(self._stats), Settings().max_treedepth)
        return found

    def record(self) -> dict[str, Any]:
        return {"points": self.points, "seed": self.seed, "stats": self._stats}

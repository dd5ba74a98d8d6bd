"""A run of NUTS that starts from an approximation's draws, to check them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from instan.errors import InstanError
from instan.files.layout import Variable, span_of
from instan.inference import Run
from instan.inference.metric import leapfrog_cost
from instan.results.trust import problems
from instan.results.verdict import Finding
from instan.runs import sampling
from instan.runs.approximate.agreement import Comparison, bounded_coordinates, unchecked
from instan.runs.chains import Chains

if TYPE_CHECKING:
    from instan.results.draws import Draws

CHAINS = 4
# The nanoseconds that a check may take unasked. They are reckoned from counts of operations, so
# that a verdict is the same on every run. The sampler's thinning and halved steps come on top.
BUDGET = 2e9
_WARMUP, _DRAWS, _MOST_DRAWS = 500, 1000, 8000  # in a chain
_CELL = 300.0  # nanoseconds to summarise and compare one draw of one variable
_SHALLOWEST, _DEEPEST = 4, 10
_ASK = "Call verify() to check it at the cost of a full run, or use sample."


class ExactRun:
    """The `fit`, if it is affordable or `forced`, and the `findings` that it gives.

    It has `settled` the matter if it shows the approximation to be either right or wrong.
    """

    def __init__(self, approximation: Draws, inits: list[Any], forced: bool) -> None:
        self.fit: Draws | None = None
        self._approximation, self._posterior = approximation, approximation.posterior
        self._variables = _not_random(approximation)
        try:
            self.findings = self._run(inits, forced)
        except InstanError as error:
            self.findings = unchecked(f"The run of sample that was to check it failed. {error}")
        self.settled = all(finding.kind != "unchecked" for finding in self.findings)

    def _run(self, inits: list[Any], forced: bool) -> list[Finding]:
        depth = _DEEPEST if forced else self._affordable_depth()
        if depth is None:
            return unchecked(f"Only an exact run can check it, and that is slow here. {_ASK}")
        is_limited = depth < _DEEPEST
        fit = self.fit = sampling.sample(
            self._posterior,
            chains=CHAINS,
            seed=self._approximation.method.seed,
            inits=inits,
            # Left to itself, warm-up may choose several transitions a draw, whatever they cost.
            iter_warmup=_WARMUP if is_limited else None,
            iter_sampling=_DRAWS,
            max_treedepth=depth,
            store={each.name.split(".")[0] for each in self._variables},
            show_progress=None if forced else False,
        )
        chains = fit.method
        assert isinstance(chains, Chains)
        if chains.interrupted:
            raise KeyboardInterrupt  # so that no verdict is kept
        if not problems(fit):
            comparison = Comparison(self._approximation, fit)
            if comparison.is_clear or not (more := self._affordable_iterations(chains.run)):
                return comparison.findings()
            sampling.extend(fit, more, show_progress=False)
            if not problems(fit):
                return Comparison(self._approximation, fit).findings()
        if [finding.kind for finding in problems(fit)] == ["missed mode"]:
            return [Finding("off", problems(fit)[0].text, True)]
        faults = " ".join(finding.text for finding in problems(fit))
        offer = f" That run was kept short. {_ASK}" if is_limited else ""
        return unchecked(
            f"The run of sample that was to check it cannot be trusted. {faults}{offer}"
        )

    def _cost(self, draws: int, gradients: int) -> float:
        posterior = self._posterior
        width = sum(each.size for each in self._variables) + len(bounded_coordinates(posterior))
        leapfrog = leapfrog_cost(posterior.bound.gradient_cost, posterior.dimension, 0)
        return draws * width * _CELL + gradients * leapfrog

    def _affordable_depth(self) -> int | None:
        """The greatest tree depth that keeps to the budget even if every tree reaches it."""
        for depth in range(_DEEPEST, _SHALLOWEST - 1, -1):
            if self._cost(CHAINS * _DRAWS, CHAINS * (_WARMUP + _DRAWS) * 2**depth) <= BUDGET:
                return depth
        return None

    def _affordable_iterations(self, run: Run) -> int:
        """How many more each chain can make: none, unless they would at least double it."""
        done = run.draws.shape[1]
        each = self._cost(CHAINS * done, run.sampling_gradients) / done
        affordable = (BUDGET - self._cost(CHAINS * done, run.warmup_gradients)) / each
        more = min(int(affordable), _MOST_DRAWS) - done
        return more if more >= done else 0


def _not_random(approximation: Draws) -> list[Variable]:
    """The variables that another seed leaves as they are, given the parameters."""
    points, first = approximation.points[:, :100], approximation.values[:, :100]
    again, _ = approximation.posterior.outputs(points, approximation.method.seed + 1)
    same = ((first == again) | np.isnan(first) | np.isnan(again)).all(axis=(0, 1))
    return [each for each in approximation.layout.variables if same[span_of(each)].all()]

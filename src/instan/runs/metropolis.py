"""Metropolis-Hastings on a plain Python function, over states of any kind."""

from __future__ import annotations

import copy
import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from instan.errors import SamplingError
from instan.files.layout import Layout, side_by_side
from instan.results.counts import count_of
from instan.results.draws import Draws
from instan.results.method import Method
from instan.results.verdict import Finding
from instan.runs.seeds import choose_seed
from instan.statistics.convergence import FEWEST_DRAWS

Array = np.ndarray
Proposal = Callable[[Any, np.random.Generator], Any]

MOST_CATEGORIES = 12  # the commonest states that are not numbers get a row each
_FIRST_REFIT = 50


def metropolis(
    log_density: Callable[[Any], float],
    start: Any = None,
    proposal: Proposal | None = None,
    *,
    starts: Sequence[Any] | None = None,
    log_proposal: Callable[[Any, Any], float] | None = None,
    chains: int | None = None,
    iter_warmup: int = 1000,
    iter_sampling: int = 1000,
    thin: int = 1,
    seed: int | None = None,
) -> Draws:
    """Sample states in proportion to `exp(log_density(state))`.

    Every chain begins at `start`, and there are four by default; or each at its own of `starts`.
    `proposal(state, rng)` returns the next state to try. Unless it is symmetric, give
    `log_proposal(new, old)`, the log probability of proposing `new` from `old`. A float or an
    array of floats needs no proposal: it gets a Gaussian random walk that warm-up tunes.
    """
    starts = _starts(start, starts, count_of("chains", chains, optional=True))
    thin, iter_sampling = count_of("thin", thin), count_of("iter_sampling", iter_sampling)
    iter_warmup = count_of("iter_warmup", iter_warmup, 0)
    if proposal is None and log_proposal is not None:
        raise SamplingError("log_proposal describes a proposal, so pass that proposal too.")
    seed = choose_seed(seed)
    records: list[list[tuple[Any, float, float]]] = []
    for first, rng in zip(starts, np.random.default_rng(seed).spawn(len(starts)), strict=True):
        tuned = None if proposal else _RandomWalk(first, iter_warmup)
        try:
            chain = _Chain(
                log_density, proposal or tuned, log_proposal, tuned.start if tuned else first
            )
        except Exception as error:
            if isinstance(start, list | tuple | Array):
                error.add_note("`start` is one state. For a state for each chain, pass starts=.")
            raise
        for _ in range(iter_warmup):
            acceptance = chain.step(rng)
            if tuned:
                tuned.learn(chain.state, acceptance)
        records.append([])
        for count in range(iter_sampling):
            acceptance = chain.step(rng)
            if count % thin == 0:
                records[-1].append((chain.state, chain.height, acceptance))
    states = [state for kept in records for state, _, _ in kept]
    heights, rates = np.array([[x[1:] for x in kept] for kept in records]).transpose(2, 0, 1)
    arrays = _variables(states)
    placed = side_by_side((k, "parameters", x.shape[1:], float) for k, x in arrays.items())
    values = np.dstack([x.reshape(*rates.shape, -1) for x in arrays.values()])
    method = Walk(states, seed, {"lp__": heights, "accept_stat__": rates})
    return Draws(Layout(placed), method, (values, []))


def _starts(start: Any, starts: Any, chains: int | None) -> list[Any]:
    if (start is None) == (starts is None):
        raise SamplingError("Give either one start for all chains, or starts with one for each.")
    if starts is None:
        return [start] * (chains or 4)
    if isinstance(starts, str | Mapping) or not isinstance(starts, Collection) or not len(starts):
        raise SamplingError(f"starts must be a list with a state for each chain, not {starts!r}.")
    if chains not in (None, len(starts)):
        raise SamplingError(f"There are {len(starts)} starts for {chains} chains.")
    shapes = {None if (array := _numbers(each)) is None else array.shape for each in starts}
    if len(shapes - {None}) > 1:
        raise SamplingError("The starts must all have one shape.")
    return list(starts)


class _Chain:
    def __init__(self, log_density: Any, proposal: Any, log_proposal: Any, start: Any) -> None:
        self.log_density, self.proposal, self.log_proposal = log_density, proposal, log_proposal
        self.state = copy.deepcopy(start)
        self.height = self.measure(self.state)
        if self.height == -math.inf:
            raise SamplingError(f"log_density is -inf at the start, {start!r}. Start elsewhere.")

    def measure(self, state: Any) -> float:
        try:
            height = self.log_density(state)
        except Exception as error:
            error.add_note(f"The state was {state!r}. For an impossible one, return -math.inf.")
            raise
        if not isinstance(height, float) and (number := _numbers(height)) is not None:
            height = height if number.ndim else float(number)
        if not (isinstance(height, float) and height < math.inf):
            raise SamplingError(
                f"log_density({state!r}) returned {height!r}. It must return one finite number,"
                " or -math.inf for an impossible state."
            )
        return float(height)

    def step(self, rng: np.random.Generator) -> float:
        """One transition. Returns the probability that it had of moving."""
        # The copy lets a proposal change its argument in place.
        new = self.proposal(copy.deepcopy(self.state), rng)
        if new is None:
            raise SamplingError("proposal returned None. It must return the state to try next.")
        height = self.measure(new)
        ratio = height - self.height
        if self.log_proposal and height > -math.inf:
            back, forth = self.log_proposal(self.state, new), self.log_proposal(new, self.state)
            if not (math.isfinite(forth) and back < math.inf):
                raise SamplingError(
                    f"log_proposal(new, old) is {forth} for the move from {self.state!r} to"
                    f" {new!r}, which proposal made, and {back} for the way back."
                )
            ratio += back - forth
        acceptance = math.exp(min(ratio, 0.0))
        if rng.random() < acceptance:
            self.state, self.height = new, height
        return acceptance


class _RandomWalk:
    """Gaussian steps. Warm-up fits their shape to the states so far, and steers their size."""

    def __init__(self, start: Any, warmup: int) -> None:
        if _numbers(start) is None or np.asarray(start).dtype.kind != "f":
            raise SamplingError(
                f"The start {start!r} needs a proposal(state, rng). Only floats, as in 0.0 or"
                " [1.0, 2.0], get one of their own."
            )
        self.start = np.array(start, float) if np.ndim(start) else float(start)
        self.size = np.size(start)
        self.shape, self.step = np.eye(self.size), 2.38 / math.sqrt(self.size)
        self.seen: list[Array] = []
        self.refit, self.left = _FIRST_REFIT, warmup
        self.steered = 0

    def __call__(self, state: Any, rng: np.random.Generator) -> Any:
        jump = self.step * (self.shape @ rng.standard_normal(self.size))
        return state + (jump.reshape(state.shape) if np.ndim(state) else float(jump[0]))

    def learn(self, state: Any, acceptance: float) -> None:
        self.steered, self.left = self.steered + 1, self.left - 1
        target = 0.234 + 0.206 / self.size
        self.step *= math.exp(3 * (acceptance - target) / (self.steered + 2) ** 0.6)
        self.seen.append(np.ravel(state))
        if len(self.seen) == self.refit and self.left >= self.refit // 4:
            recent = np.array(self.seen[self.refit // 2 :])
            covariance = np.atleast_2d(np.cov(recent.T))
            # Little weight goes to correlations while there are few distinct states.
            doubt = self.size**2 / (self.size**2 + len(recent)) ** 1.5 * self.size
            covariance += doubt * np.diag(np.diag(covariance))
            if np.isfinite(covariance).all() and (np.ptp(recent, axis=0) > 0).all():
                self.shape = np.linalg.cholesky(covariance)
                self.step, self.steered = 2.38 / math.sqrt(self.size), 0
            self.refit += self.refit // 2


def _numbers(values: Any) -> Array | None:
    """`values` as an array of floats, if they are numbers of one shape."""
    try:
        array = np.asarray(values)
    except ValueError:
        return None
    return array.astype(float) if array.dtype.kind in "biuf" else None


def _key(state: Any) -> Any:
    """Something that can be counted."""
    if isinstance(state, Array | np.generic):
        state = state.tolist()
    if isinstance(state, Mapping):
        return tuple((name, _key(part)) for name, part in state.items())
    if isinstance(state, list | tuple):
        return tuple(map(_key, state))
    return frozenset(state) if isinstance(state, set) else state


def _variables(states: list[Any], name: str = "x") -> dict[str, Array]:
    """Numbers are themselves, and a mapping has a variable for each key. Others get indicators."""
    first = states[0]
    if all(isinstance(state, Mapping) and state.keys() == first.keys() for state in states):
        parts = [_variables([state[key] for state in states], str(key)) for key in first]
        return {name: values for part in parts for name, values in part.items()}
    if (array := _numbers(states)) is not None:
        return {name: array}
    texts = np.array([str(_key(state)).replace(".", "_") for state in states])
    commonest = sorted(text for text, _ in Counter(texts).most_common(MOST_CATEGORIES))
    return {f"{name}={text}": (texts == text).astype(float) for text in commonest}


class Walk(Method):
    """`states` holds the kept states, chain after chain, and `walk["x"]` the same as numbers."""

    remedy = "Raise iter_sampling, or change the proposal."

    def __init__(self, states: list[Any], seed: int, statistics: dict[str, Array]) -> None:
        super().__init__(seed=seed, statistics=statistics)
        self.states, self.acceptance_rate = states, float(statistics["accept_stat__"].mean())

    def frequencies(self) -> dict[Any, float]:
        """The share of the draws in each state, commonest first. A list or array is a tuple."""
        counts = Counter(map(_key, self.states))
        return {state: count / len(self.states) for state, count in counts.most_common()}

    def heading(self, draws: Draws) -> str:
        accepted = f"{self.acceptance_rate:.0%} accepted"
        return f"Metropolis, {accepted}: {super().heading(draws)}, seed {self.seed}"

    def findings(self, draws: Draws) -> list[Finding]:
        found = super().findings(draws)
        if draws.num_draws_sampling >= FEWEST_DRAWS and draws.estimates.constant.all():
            text = "The chains never moved. Propose states nearer to the current one."
            found.append(Finding("frozen", text, True))
        return found

"""The chains of one run, and the threads that move them."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from instan.compiler.backend import Failure, Workspace, native
from instan.compiler.backend.cancelling import cancelled_by, stop_if_cancelled
from instan.compiler.backend.crew import Crew
from instan.compiler.density import Density
from instan.compiler.ir.subset import Array, wrap
from instan.errors import SamplingError
from instan.inference.chain import POINT_ROWS, Chain, Space, Z, evaluate_rows
from instan.inference.maps import stages as mapping
from instan.inference.maps.latent.stage import LatentMap
from instan.inference.metric import Metric, leapfrog_cost
from instan.inference.run import Progress
from instan.inference.streams import random_bits
from instan.inference.vectors import BLOCK, aligned, pad, padded

T = TypeVar("T")

_WORTH_A_THREAD = 4e5  # nanoseconds of work for each chain
_WORTH_A_CREW = 1e5  # and of a gradient, which has no pieces below that
_NORMALS = 256


class Stopped(Exception):
    """The caller has asked the run to end."""


class Team:
    """Chains that share a density, maps and a metric. Each has `points` points to work with."""

    def __init__(
        self,
        density: Density,
        chains: int,
        seed: int,
        points: int,
        threads: int | None = None,
        threads_per_chain: int | None = None,
    ) -> None:
        self.density, self.dimension = density, density.dimension
        cores = os.cpu_count() or 1
        self.threads = min(chains, threads or cores)
        width = max(padded(self.dimension), BLOCK)
        centre, scale = aligned(2, width)
        self.space = Space(
            gradient=density.gradient.code,
            env=density.gradient.env,
            dimension=self.dimension,
            centre=centre,
            scale=scale,
        )
        key = random_bits(wrap(seed), 1)
        self.chains = [
            Chain(
                space=self.space,
                points=aligned(points, POINT_ROWS, width),
                work=mapping.new_work(self.dimension),
                normals=aligned(max(width, _NORMALS)),
                key=random_bits(key, number),
            )
            for number in range(chains)
        ]
        self.workspaces = [Workspace() for _ in self.chains]
        helpers = (threads_per_chain or cores // chains) - 1
        is_dear = helpers > 0 and density.gradient_cost > _WORTH_A_CREW
        self._crews = [Crew(each, helpers) for each in self.workspaces if is_dear]
        self.journal: Any = None  # a `journal.Journal`, if warm-up is to outlast a kill
        self.maps: mapping.Maps | None = None
        self.metric = Metric.diagonal(np.zeros(self.dimension), np.ones(self.dimension))
        self.metric.install(self.space)
        self.jumps: Any = None  # a `modes.jumps.Jumps`, if the chains move between modes
        self.surrogate: Any = None  # a `surrogate.kernel.Surrogate`, if it makes their proposals
        self._fault: Failure | None = None
        self.phase = ("warm-up", 0, 0)  # its name, first iteration and planned length

    def move_to(self, maps: mapping.Maps | None, metric: Metric, u: Array) -> None:
        """Change coordinates. `u` has each chain's position in the new ones, not yet whitened."""
        self.install(maps, metric)
        self.place(metric.whiten(u))

    def try_move(self, maps: mapping.Maps | None, metric: Metric, u: Array) -> bool:
        """`move_to`, unless rounding would leave some chain where the density is not finite."""
        before, z = (self.maps, self.metric), metric.whiten(u)
        self.install(maps, metric)
        values, gradients = self.evaluate(z)
        if not np.isfinite(values.sum() + gradients.sum()):
            self.install(*before)
            return False
        self.place(z)
        return True

    def install(self, maps: mapping.Maps | None, metric: Metric) -> None:
        if maps is not None:
            for chain in self.chains:
                chain.work = mapping.new_work(self.dimension, maps)
            self.space.maps = maps
        self.space.mapped = maps is not None
        self.space.matched = maps is not None and maps.get(LatentMap) is not None
        self.maps, self.metric = maps, metric
        metric.install(self.space)

    def place(self, z: Array) -> None:
        for chain, row in zip(self.chains, z, strict=True):
            chain.points[chain.here, Z, : self.dimension] = row

    def call(self, function: Any, *arguments: Any) -> Any:
        """Run a routine on this thread."""
        result = native(function)(self.workspaces[0], *arguments)
        self.check()
        return result

    def explore(self, function: Any, *arguments: Any) -> Any:
        """`call`, for points that no chain need visit: the model's faults there end nothing."""
        with self.muted():
            result = native(function)(self.workspaces[0], *arguments)
        self.workspaces[0].reset()
        self.check()
        return result

    @contextlib.contextmanager
    def muted(self, is_muted: bool = True) -> Iterator[None]:
        """Silence the model's `print`, for work that is no part of the chains that users see."""
        before = self.workspaces[0].is_muted
        for workspace in self.workspaces:
            workspace.is_muted = is_muted or before
        try:
            yield
        finally:
            for workspace in self.workspaces:
                workspace.is_muted = before

    def evaluate_under(self, maps: mapping.Maps | None, u: Array) -> tuple[Array, Array]:
        """`evaluate` with other maps and a unit metric."""
        before, d = (self.maps, self.metric), self.dimension
        self.install(maps, Metric.diagonal(np.zeros(d), np.ones(d)))
        found = self.evaluate(u)
        self.install(*before)
        return found

    def hessians(
        self, maps: mapping.Maps | None, u: Array, moved: Array, steps: Array
    ) -> tuple[Array, Array]:
        """Each row's gradient in `moved`, and its negative Hessian, or 0 if that is not finite."""
        n, d = u.shape
        shifts = np.zeros((len(moved) + 1, d))
        shifts[np.arange(len(moved)) + 1, moved] = steps
        values, probed = self.evaluate_under(maps, (u[:, None] + shifts).reshape(-1, d))
        probed = probed.reshape(n, -1, d)[:, :, moved]
        hessians = (probed[:, :1] - probed[:, 1:]) / steps[:, None]
        hessians = (hessians + hessians.transpose(0, 2, 1)) / 2
        hessians[~np.isfinite(values.reshape(n, -1).sum(axis=1) + hessians.sum(axis=(1, 2)))] = 0
        return probed[:, 0], hessians

    def pulled_back(self, maps: mapping.Maps, u: Array, gradients: Array) -> Array:
        """The gradients at each row's u, from those at the points to which `maps` take them."""
        pulled, d = gradients.copy(), self.dimension
        pair, work = aligned(2, padded(d)), mapping.new_work(d, maps)
        self.call(mapping.pull_rows, maps, u, pulled, pair, work)
        return pulled

    def placed(self, maps: mapping.Maps, u: Array) -> Array:
        """The point to which `maps` take one u."""
        q = pad(np.append(u, 0))
        self.explore(mapping.forward, maps, q, mapping.new_work(self.dimension, maps))
        return q[: self.dimension]

    def positions(self, row: int) -> Array:
        """One row of the point where each chain stands."""
        return np.array([chain.points[chain.here, row, : self.dimension] for chain in self.chains])

    def evaluate(self, z: Array) -> tuple[Array, Array]:
        """The log density and its gradient at each row."""
        values, gradients = np.empty(len(z)), np.empty_like(z)
        self.call(evaluate_rows, self.chains[0], z, values, gradients)
        return values, gradients

    def each(self, job: Callable[[int, Any, Chain], T], cost: float) -> list[T]:
        """Call `job(number, workspace, chain)`, which takes about `cost` ns, for every chain."""
        waiting = iter(range(len(self.chains)))
        results: list[Any] = [None] * len(self.chains)

        def work() -> None:
            for number in waiting:
                try:
                    results[number] = job(number, self.workspaces[number], self.chains[number])
                except Exception as error:
                    results[number] = error
                self._note_fault(self.workspaces[number])

        more = self.threads - 1 if cost > _WORTH_A_THREAD else 0
        helpers = [threading.Thread(target=work, name="instan-chain") for _ in range(more)]
        for helper in helpers:
            helper.start()
        work()
        for helper in helpers:
            helper.join()
        for result in results:
            if isinstance(result, Exception):
                raise result
        self.check()
        return results

    def _note_fault(self, workspace: Workspace) -> None:
        failure = workspace.failure()
        if failure is not None and failure.fatal and not workspace.stop:
            self._fault = failure
            self._stop()

    def _stop(self) -> None:
        for workspace in self.workspaces:
            workspace.stop = 1

    def check(self) -> None:
        """Raise if the run has been stopped, or the model has met a fault that ends it."""
        self._note_fault(self.workspaces[0])
        if self._fault is not None:
            raise SamplingError(str(self._fault))
        if self.workspaces[0].stop:
            raise Stopped

    @property
    def gradients(self) -> int:
        return sum(chain.gradients for chain in self.chains)

    @property
    def leapfrog_cost(self) -> float:
        """Roughly, in nanoseconds."""
        return leapfrog_cost(self.density.gradient_cost, self.dimension, self.metric.rank)

    @property
    def mapped_cost(self) -> float:
        """The same with the maps that can cost much more than the model."""
        return self.leapfrog_cost + (self.maps.cost if self.maps else 0)

    def supervise(self, job: Callable[[], T], progress: Progress | None = None) -> T:
        """Run `job` on another thread, since machine code on this one would hold up Ctrl-C."""
        outcome: list[Any] = []
        finished, ended = threading.Event(), threading.Event()

        def work() -> None:
            try:
                with np.errstate(all="ignore"), cancelled_by(ended):  # it may be compiling
                    outcome.append(job())
            except BaseException as error:
                outcome.append(error)
            finished.set()

        thread = threading.Thread(target=work, name="instan")
        try:
            thread.start()
            while not finished.wait(0.1):
                stop_if_cancelled()
                if progress is not None:
                    name, first, planned = self.phase
                    progress(name, [chain.iteration - first for chain in self.chains], planned)
        finally:
            self._stop()
            ended.set()
            if thread.ident is not None:
                thread.join()
        if isinstance(outcome[0], BaseException):
            raise outcome.pop()
        result: T = outcome[0]
        return result

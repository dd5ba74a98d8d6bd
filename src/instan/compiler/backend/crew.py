"""Further threads that take pieces of the loops of one thread's machine code."""

import ctypes
import threading
import weakref
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from instan.compiler.backend.workspace import FULL, Workspace

_Piece = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)
_Share = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 5)
_POLL = 0.05  # seconds between looks at the leader's stop flag


class _Job(NamedTuple):
    code: Any
    frames: Any  # an iterator of their addresses, from which every thread takes the next
    failures: dict[int, Workspace]  # by frame

    def work(self, workspace: Workspace) -> None:
        for frame in self.frames:
            self.code(workspace.address, frame)
            if workspace.unwinding:
                self.failures[frame] = workspace
            if self.failures:  # all earlier pieces have been taken, and later ones do not matter
                return


class Crew:
    """Serves a `leader` for as long as it is kept. Its threads start when they are first needed."""

    def __init__(self, leader: Workspace, helpers: int) -> None:
        self.leader, self.size = leader, helpers
        self.workspaces: list[Workspace] = []
        self.jobs = SimpleQueue[tuple[_Job, Workspace] | None]()
        self.finished = SimpleQueue[None]()
        this = weakref.proxy(self)  # a cycle would keep the threads until the next collection
        self._callback = _Share(lambda *arguments: this._share(*arguments))
        leader.share = ctypes.c_void_p.from_buffer(self._callback).value or 0

    def _share(self, code: int, frames: int, count: int, stride: int, burns: int) -> int:
        """Run the pieces, as if in order, and return how many are done."""
        leader = self.leader
        if burns and leader.fuel < FULL // 2:  # only one thread can tell where a ration runs out
            return 0
        addresses = iter(range(frames, frames + count * stride, stride))
        job, helpers = _Job(_Piece(code), addresses, {}), self._helpers(count - 1)
        for helper in helpers:
            helper.reset()
            helper.stop = 0
            self.jobs.put((job, helper))
        job.work(leader)
        for _ in helpers:
            self._wait()
        leader.fuel -= sum(FULL - helper.fuel for helper in helpers)
        if job.failures:
            leader.fail_as(job.failures[min(job.failures)])
        return count

    def _helpers(self, wanted: int) -> list[Workspace]:
        while len(self.workspaces) < min(wanted, self.size):
            queues = self.jobs, self.finished
            thread = threading.Thread(target=_serve, args=queues, name="instan-piece", daemon=True)
            try:
                thread.start()
            except RuntimeError:  # the system has no more threads, and the draws need none
                self.size = len(self.workspaces)
                break
            weakref.finalize(self, self.jobs.put, None)
            self.workspaces.append(Workspace())
        return self.workspaces[:wanted]

    def _wait(self) -> None:
        while True:
            try:
                return self.finished.get(timeout=_POLL)
            except Empty:
                for helper in self.workspaces:
                    helper.stop = self.leader.stop


def _serve(jobs: SimpleQueue[tuple[_Job, Workspace] | None], finished: SimpleQueue[None]) -> None:
    for job, workspace in iter(jobs.get, None):
        job.work(workspace)
        finished.put(None)

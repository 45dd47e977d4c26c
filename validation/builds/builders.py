"""Runs trials ahead on the other cores, so that the checks find their builds in the cache.

A whole run is the one way to make all that a driver builds, since some compile only as they launch.
Its outputs are dropped, so no verdict depends on this.
"""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np

from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.device_impl.runtime.processes import cores, xdist_workers
from kernelproof.errors import Unavailable, UsageError
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.outcomes import Outcome
from kernelproof.validation.builds.survey import Trial
from kernelproof.validation.check.checking import placements

_MOST_BUILDERS = 8  # on a GPU, each holds about half a gigabyte of its memory
_MOST_RESTARTS = 8


class Builders:
    def __init__(self, seed: int, timeout: float) -> None:
        self.count = min(cores() // xdist_workers(), _MOST_BUILDERS)
        self._seed, self._timeout = seed, timeout
        self._threads: ThreadPoolExecutor | None = None
        self._workers: dict[int, tuple[Worker, Worker]] = {}
        """For each thread, the worker that it builds for, and its own."""
        self._restarts: dict[Worker, int] = {}

    def submit(self, kernel: Kernel, worker: Worker, trial: Trial) -> Future[None]:
        self._threads = self._threads or ThreadPoolExecutor(self.count)
        return self._threads.submit(self._run, kernel, worker, trial)

    def stop(self) -> None:
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)
            for _, own in list(self._workers.values()):
                own.interrupt()
            self._threads.shutdown()
        while self._workers:
            self._workers.popitem()[1][1].stop()
        self._threads = None

    def _run(self, kernel: Kernel, worker: Worker, trial: Trial) -> None:
        if self._restarts.setdefault(worker, 0) >= _MOST_RESTARTS:
            return
        case, own = trial.case, self._twin_of(worker)
        # The check itself meets these errors again, and reports them.
        with np.errstate(all="ignore"), suppress(Unavailable, UsageError):
            contents = [tensor.array for tensor in inputs_of(case, self._seed)]
            outputs = case.outputs[case.in_place is not None :]
            contents += [np.zeros(spec.shape, spec.dtype.storage) for spec in outputs]
            # As in a check, a case goes on to another device if the first lacks a feature.
            for where in (own, *map(own.alternative, own.info.alternatives)):
                for placement in placements(kernel, kernel.alignment):
                    run = partial(where.run, kernel, case, contents, choice=trial.choice)
                    if (reply := run(placement, self._timeout).reply).fatal:
                        break
                if reply.outcome is not Outcome.UNSUPPORTED or reply.skip:
                    break
            hung = reply.outcome is Outcome.TIMED_OUT
            self._restarts[worker] += _MOST_RESTARTS if hung else reply.fatal

    def _twin_of(self, worker: Worker) -> Worker:
        served, own = self._workers.get(thread := threading.get_ident(), (None, None))
        if own and served is worker:
            return own
        if own:
            own.stop()
        self._workers[thread] = worker, (own := worker.twin())
        return own

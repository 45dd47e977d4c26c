"""Talks to workers, and replaces those that die. No two kernels ever share a process."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import cloudpickle

from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.configurations import Choice, Offer
from kernelproof.device_impl.runtime.deadline import Hang
from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.device_impl.runtime.fences import Placement
from kernelproof.device_impl.runtime.loading import environment_of, import_path_of, portable
from kernelproof.device_impl.runtime.patches import Imported, Patches
from kernelproof.device_impl.runtime.process import WorkerProcess
from kernelproof.device_impl.runtime.processes import own_cores
from kernelproof.device_impl.runtime.protocol import Call, Greeting, Load, Reply, Run, packed_task
from kernelproof.device_impl.runtime.timing import Stopwatch
from kernelproof.dtypes import Array
from kernelproof.errors import Unavailable
from kernelproof.outcomes import Outcome

_STARTUP_SECONDS = 180  # covers a driver's self-test with cold caches
# On a busy machine, OpenMP's threads would each spin for a whole time slice after every loop.
_WITHOUT_SPINNING = {"OMP_WAIT_POLICY": "passive"}
_pickling = threading.Lock()  # it changes cloudpickle's settings meanwhile


@attrs.frozen
class Execution:
    """How one run of a kernel ended. `PASSED` says only that it kept within its fences."""

    reply: Reply
    arrays: tuple[Array, ...] = ()
    printed: str = ""
    offers: tuple[Offer, ...] = ()


class Worker:
    """Its process starts when it is first needed, and anew after a crash or for another kernel."""

    def __init__(
        self,
        target: str,
        threads: int | None = None,
        settings: Mapping[str, str] | None = None,
        kernel: Kernel | None = None,
        patches: Patches | None = None,
    ) -> None:
        """Only a benchmark gives `threads`. `settings` are variables for the process."""
        self.target = target
        self.used_files: dict[str, str] = {}
        self.history: list[Case] = []
        """The cases that the present process has run, in order."""
        self.needs_alignment = 0
        """The alignment in bytes without which the kernel was seen to crash, if any."""
        self.strays = False
        """Whether the kernel was seen to touch a guard page on a GPU."""
        self.choices: Sequence[Choice] = ()
        """The configurations to which checks keep. Without any they try all."""
        self._offers: list[Offer] = []
        self._threads = threads
        self._settings = settings or {}
        self._kernel, self._patches = kernel, patches
        self._process: WorkerProcess | None = None
        self._loaded = self._paused = False
        self._opened: Greeting | None = None
        self._missing: Unavailable | None = None
        self._alternatives: dict[str, Worker] = {}

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_error: object) -> None:
        self.stop()

    def twin(self) -> "Worker":
        """A worker like this one, whose process has run nothing yet."""
        twin = Worker(self.target, self._threads, self._settings, self._kernel, self._patches)
        twin.needs_alignment, twin.choices = self.needs_alignment, self.choices
        twin.strays = self.strays
        return twin

    def alternative(self, target: str) -> "Worker":
        """The kernel's worker on one of `info.alternatives`. It stops when this one does."""
        if target not in self._alternatives:
            new = Worker(target, self._threads, self._settings, self._kernel, self._patches)
            self._alternatives[target] = new
        return self._alternatives[target]

    @property
    def info(self) -> DeviceInfo:
        """The device's description. Raises `Unavailable` if it cannot be opened."""
        return self._greeting().info

    @property
    def compiles(self) -> bool:
        return self._greeting().compiles

    def _greeting(self) -> Greeting:
        if self._opened is None:
            self._start()
        assert self._opened
        return self._opened

    def assign(self, kernel: Kernel) -> None:
        kernel = kernel.trial_of or kernel
        if kernel is not self._kernel:
            if self._loaded or environment_of(kernel):
                self.stop()
            self._kernel, self.needs_alignment, self.strays = kernel, 0, False

    def run(
        self,
        kernel: Kernel,
        case: Case,
        contents: Sequence[Array],
        placement: Placement,
        timeout: float,
        hold: bool = False,
        choice: Choice = (),
        dry: bool = False,
    ) -> Execution:
        """Run a kernel once. `contents` are the inputs, then the outputs that are not an input.

        With `hold`, the worker's stopwatch can time the run afterwards. A `dry` run takes no
        contents, and only tells which builds it would need.
        """
        self.assign(kernel)
        tensors = case.inputs, case.outputs, kernel.layout.views(case), case.in_place
        needs = kernel.layout.borders(case), kernel.subgroup_size
        task = packed_task(case.op, *tensors, case.modifiable, *needs)
        kernel = kernel.trial_of or kernel

        def exchange(process: WorkerProcess) -> Execution:
            if not self._loaded:
                with _pickling:
                    load = Load(portable(kernel), import_path_of(kernel), bool(self._patches))
                reply = self._ask(process, load, (), max(timeout, _STARTUP_SECONDS))
                if reply.outcome is not Outcome.PASSED:
                    return self._ended(process, attrs.evolve(reply, fatal=True))
                self._loaded = True
            if self.history[-1:] != [case]:
                self.history.append(case)
            request = Run(task, placement, hold, choice, dry)
            reply = self._ask(process, request, contents, timeout, case.size)
            following = case.outputs if reply.outcome is Outcome.PASSED and not dry else ()
            if reply.modified_input is not None:
                following = (case.inputs[reply.modified_input],)
            return self._ended(process, reply, tuple(map(process.channel.receive_array, following)))

        return self._supervised(exchange)

    def call(self, function: Callable[[Stopwatch], object], timeout: float) -> Reply:
        """Call a function in the worker. A reply that `PASSED` has its result as the `value`."""
        request = Call(cloudpickle.dumps(function), sys.path)
        return self._supervised(
            lambda process: self._ended(process, self._ask(process, request, (), timeout))
        ).reply

    def pause(self) -> None:
        """Freeze the process until the next request, so that no idle thread of it can spin."""
        if self._process:
            self._process.send_signal(signal.SIGSTOP)
            self._paused = True

    def interrupt(self) -> None:
        """From another thread: end the request that is under way, as a crash would."""
        if process := self._process:
            process.kill()
        for alternative in list(self._alternatives.values()):
            alternative.interrupt()

    def stop(self) -> None:
        if self._process:
            self.used_files |= self._process.used_files()
            self._process.stop()
        for alternative in self._alternatives.values():
            alternative.stop()
        self._process, self.history = None, []
        self._loaded = self._paused = False

    def _start(self) -> WorkerProcess:
        if self._missing:
            raise type(self._missing)(str(self._missing))
        own = environment_of(self._kernel) if self._kernel else {}
        threads = self._threads or own_cores()
        waiting = {} if self._threads else _WITHOUT_SPINNING
        variables = {**waiting, **os.environ, **own, **self._settings}
        process = WorkerProcess(self.target, threads, variables)
        self._process = process
        try:
            greeting = process.greeting(_STARTUP_SECONDS)
        except BaseException:
            self.stop()
            raise
        if not isinstance(greeting, Greeting):
            self.stop()
            self._missing = greeting if isinstance(greeting, Unavailable) else None
            raise greeting
        self._opened = greeting
        return process

    def _supervised(self, exchange: Callable[[WorkerProcess], Execution]) -> Execution:
        process = self._process or self._start()
        try:
            return exchange(process)
        except Hang as hang:
            return self._ended(process, Reply(Outcome.TIMED_OUT, str(hang), fatal=True))
        except (EOFError, ConnectionError):
            return self._ended(process, process.death())
        except BaseException:
            self.stop()  # an interrupted exchange leaves the channel out of step
            raise

    def _ask(
        self,
        process: WorkerProcess,
        request: object,
        arrays: Sequence[Array],
        timeout: float,
        elements: int = 0,
    ) -> Any:
        if self._paused:
            process.send_signal(signal.SIGCONT)
            self._paused = False
        process.allow(timeout, elements)
        process.channel.send(request, *arrays)
        while isinstance(answer := process.channel.receive(), Imported | Offer):
            if isinstance(answer, Offer):
                self._offers.append(answer)
            else:
                assert self._patches
                process.channel.send(self._patches.answer(answer))
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _ended(
        self, process: WorkerProcess, reply: Reply, arrays: tuple[Array, ...] = ()
    ) -> Execution:
        execution = Execution(reply, arrays, process.printed(), tuple(self._offers))
        self._offers.clear()
        self.used_files |= process.used_files()
        if reply.fatal:
            self.stop()
        return execution


class WorkerPool:
    """A worker for each kernel and device. Only the last few that were used keep a process."""

    SIZE = 8

    def __init__(self, patches: Patches | None = None) -> None:
        self._patches = patches
        self._workers: dict[tuple[Kernel | None, str], Worker] = {}
        self._recent: list[Worker] = []

    def worker(self, kernel: Kernel | None, target: str) -> Worker:
        if (kernel, target) not in self._workers:
            new = Worker(target, kernel=kernel, patches=self._patches)
            self._workers[kernel, target] = new
        worker = self._workers[kernel, target]
        self._recent = [worker, *(other for other in self._recent if other is not worker)]
        while len(self._recent) > self.SIZE:
            self._recent.pop().stop()
        return worker

    def stop(self) -> None:
        while self._recent:
            self._recent.pop().stop()


def device_info(target: str) -> DeviceInfo:
    """Raises `Unavailable` if the device cannot be opened."""
    with Worker(target) as worker:
        return worker.info

"""Starts, talks to and replaces worker processes. There is one for each target in use."""

import atexit
import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import cloudpickle

from kernelproof import device_impl
from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime import edits
from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.device_impl.runtime.fences import Placement
from kernelproof.device_impl.runtime.loading import is_built_in, portable
from kernelproof.device_impl.runtime.modules import differences
from kernelproof.device_impl.runtime.processes import cores, xdist_workers
from kernelproof.device_impl.runtime.protocol import Call, Channel, Load, Reply, Run, packed_task
from kernelproof.device_impl.runtime.timing import Stopwatch
from kernelproof.dtypes import Array
from kernelproof.errors import Unavailable
from kernelproof.ops.parameters import NO_PAD
from kernelproof.outcomes import Outcome

_STARTUP_SECONDS = 180  # covers a driver's self-test with cold caches on a busy machine
_KEPT_OUTPUT_BYTES = 4096


@attrs.frozen
class Execution:
    """How one run of a kernel ended. `PASSED` says only that it kept within its fences."""

    reply: Reply
    arrays: tuple[Array, ...] = ()
    printed: str = ""


class Worker:
    def __init__(self, target: str, threads: int, settings: Mapping[str, str] | None = None):
        """`settings` are environment variables for the process."""
        self.target = target
        self._settings = settings or {}
        self._paused = False
        self._threads = threads
        self._process: subprocess.Popen[bytes] | None = None
        self._keys: dict[Kernel, int] = {}
        self._numbers = itertools.count()
        self._greeting: DeviceInfo | str | None = None

    @property
    def info(self) -> DeviceInfo:
        """The device's description. Raises `Unavailable` if it cannot be opened."""
        if self._greeting is None:
            self._start()
        if not isinstance(self._greeting, DeviceInfo):
            raise Unavailable(self._greeting)
        return self._greeting

    def run(
        self,
        kernel: Kernel,
        case: Case,
        contents: Sequence[Array],
        placement: Placement,
        timeout: float,
        hold: bool = False,
    ) -> Execution:
        """Run a kernel once. `contents` are the inputs, then the outputs that are not an input.

        With `hold`, the worker's stopwatch can time the run afterwards.
        """
        pads = case.memory_pad or (NO_PAD,) * len(case.tensors)
        task = packed_task(case.op, case.inputs, case.outputs, pads, case.in_place)

        def exchange() -> Execution:
            if kernel not in self._keys:
                load = Load(next(self._numbers), portable(kernel), sys.path)
                reply = self._ask(load, (), max(timeout, _STARTUP_SECONDS))
                if reply.outcome is not Outcome.PASSED:
                    return self._ended(reply)
                self._keys[kernel] = load.key
                for difference in () if is_built_in(kernel) else differences(reply.value):
                    warnings.warn(difference, RuntimeWarning, stacklevel=1)
            request = Run(self._keys[kernel], task, placement, hold)
            reply = self._ask(request, contents, timeout)
            following = case.outputs if reply.outcome is Outcome.PASSED else ()
            if reply.modified_input is not None:
                following = (case.inputs[reply.modified_input],)
            return self._ended(reply, tuple(map(self._channel.receive_array, following)))

        return self._supervised(exchange, timeout)

    def call(self, function: Callable[[Stopwatch], object], timeout: float) -> Reply:
        """Call a function in the worker. A reply that `PASSED` has its result as the `value`."""
        request = Call(cloudpickle.dumps(function), sys.path)
        return self._supervised(lambda: self._ended(self._ask(request, (), timeout)), timeout).reply

    def catch_up(self) -> None:
        """Let later runs see the kernels, files and environment variables as they are now."""
        self._keys = {}
        if self._process is not None and (
            self._environment() != self._started_in
            or self.call(edits.any_edited, _STARTUP_SECONDS).value
        ):
            self.stop()

    def pause(self) -> None:
        """Freeze the process until the next request, so that no idle thread of it can spin."""
        if self._process is not None:
            self._process.send_signal(signal.SIGSTOP)
            self._paused = True

    def _supervised(self, exchange: Callable[[], Execution], timeout: float) -> Execution:
        if self._process is None or self._process.poll() is not None:
            self._start()
        _ = self.info
        try:
            return exchange()
        except TimeoutError:
            message = f"no answer within {timeout:g} s, building included"
            return self._ended(Reply(Outcome.TIMED_OUT, message, fatal=True))
        except (EOFError, ConnectionError):
            return self._ended(Reply(Outcome.CRASHED, self._cause_of_death(), fatal=True))
        except BaseException:
            self.stop()  # an interrupted exchange leaves the channel out of step
            raise

    def kill(self) -> None:
        """End the process and any compiler that it started. A signal handler may call this."""
        if self._process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def stop(self) -> None:
        if self._process is not None:
            self.kill()
            self._process.wait()
            self._process = None
            self._channel.close()
            os.close(self._log)

    def _start(self) -> None:
        self.stop()
        self._keys = {}
        self._started_in = self._environment()
        self._log = os.memfd_create("kernelproof-output")
        ours, theirs = socket.socketpair()
        with theirs:
            arguments = [self.target, str(self._threads), str(theirs.fileno())]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", f"{__package__}.worker", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env=self._started_in,
                start_new_session=True,
            )
        self._channel = Channel(ours)
        ours.settimeout(_STARTUP_SECONDS)
        try:
            self._greeting = self._channel.receive()
        except TimeoutError:
            self._greeting = f"the driver is broken: it hung while starting\n{self._printed()}"
        except (EOFError, ConnectionError):
            cause = self._cause_of_death()
            self._greeting = f"the driver is broken: it {cause} while starting\n{self._printed()}"
        if isinstance(self._greeting, str):
            self._greeting = self._greeting.strip()
            self.stop()
        else:
            self._printed()

    def _environment(self) -> dict[str, str]:
        checkout = str(Path(device_impl.__file__).parents[2])
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), checkout]))
        pools = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(self._threads))
        inherited = {name: v for name, v in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
        return {**pools, **inherited, **self._settings, "PYTHONPATH": path}

    def _ask(self, request: object, arrays: Sequence[Array], timeout: float) -> Any:
        if self._paused and self._process is not None:
            self._process.send_signal(signal.SIGCONT)
            self._paused = False
        self._channel.connection.settimeout(timeout)
        self._channel.send(request, *arrays)
        return self._channel.receive()

    def _ended(self, reply: Reply, arrays: tuple[Array, ...] = ()) -> Execution:
        execution = Execution(reply, arrays, self._printed())
        if reply.fatal:
            self.stop()
        return execution

    def _printed(self) -> str:
        """The end of what the worker has printed since the last call."""
        length = os.fstat(self._log).st_size
        if not length:
            return ""
        tail = os.pread(self._log, _KEPT_OUTPUT_BYTES, max(0, length - _KEPT_OUTPUT_BYTES))
        os.ftruncate(self._log, 0)
        os.lseek(self._log, 0, os.SEEK_SET)
        return tail.decode(errors="replace")

    def _cause_of_death(self) -> str:
        assert self._process is not None
        try:
            status = self._process.wait(timeout=10)
        except subprocess.TimeoutExpired:
            return "closed its connection"
        if status == -signal.SIGKILL:
            return "died of SIGKILL, as when the machine runs out of memory"
        return f"died of {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"


_workers: dict[str, Worker] = {}


def worker_for(target: str) -> Worker:
    """This process's worker for a target. It starts when it is first used."""
    if target not in _workers:
        _workers[target] = Worker(target, max(1, cores() // xdist_workers()))
    return _workers[target]


def use_worker(worker: Worker) -> None:
    """Make this the process's worker for its target."""
    _workers[worker.target] = worker


@atexit.register
def stop_workers() -> None:
    """End all workers. Later checks start new ones, which read source files afresh."""
    while _workers:
        _workers.popitem()[1].stop()

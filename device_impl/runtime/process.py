"""A worker's process as its client holds it, and the fork servers from which workers come."""

import contextlib
import ctypes
import json
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import kernelproof
from kernelproof.device_impl.backends import backend_of, wrapper_of
from kernelproof.device_impl.runtime.deadline import Deadline, Hang
from kernelproof.device_impl.runtime.memory import kills_for_memory
from kernelproof.device_impl.runtime.processes import memory_file
from kernelproof.device_impl.runtime.progress import Progress
from kernelproof.device_impl.runtime.protocol import Channel, Greeting, Reply
from kernelproof.errors import Unavailable
from kernelproof.outcomes import Outcome, Skip

_KEPT_OUTPUT_BYTES = 4096
_BUFFERED_BYTES = 1 << 20
_SECONDS_TO_END = 60  # the system may take long to free tens of gigabytes
_starting = threading.Lock()


class _ForkServer:
    """It ends when the last process that holds this object lets go of it."""

    def __init__(
        self, backend: str, environment: Mapping[str, str], wrapper: Sequence[str] = ()
    ) -> None:
        self.log = memory_file()
        self.control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        command = [sys.executable, "-P", "-u", "-m", f"{__package__}.forkserver", backend]
        with theirs:
            self._process = subprocess.Popen(
                [*wrapper, *command, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self.log,
                stderr=self.log,
                pass_fds=[theirs.fileno()],
                env=environment,
                start_new_session=True,
            )
        threading.Thread(target=self._process.wait, daemon=True).start()

    def __del__(self) -> None:
        self.control.close()
        self.log.close()

    @property
    def is_dead(self) -> bool:
        """It never writes, so the socket is readable only once it has closed."""
        poll = select.poll()
        poll.register(self.control, select.POLLIN)
        return bool(poll.poll(0))


@lru_cache(maxsize=8)
def _fork_server(backend: str, environment: tuple[tuple[str, str], ...]) -> _ForkServer:
    return _ForkServer(backend, dict(environment))


class _WatchfulSocket(socket.socket):
    """Waits for the worker for as long as its deadline allows."""

    deadline: Deadline

    def recv_into(self, *args: Any, **kwargs: Any) -> int:
        return self._in_time(super().recv_into, *args, **kwargs)

    def send(self, *args: Any) -> int:
        return self._in_time(super().send, *args)

    def _in_time(self, transfer: Callable[..., int], *args: Any, **kwargs: Any) -> int:
        while True:
            try:
                return transfer(*args, **kwargs)
            except TimeoutError:
                self.deadline.look()


class WorkerProcess:
    """It ends, with all that it has started, at `stop` or when this process does."""

    def __init__(self, target: str, threads: int, environment: Mapping[str, str]) -> None:
        checkout = str(Path(kernelproof.__file__).parents[1])
        paths = [*filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)), checkout]
        pools = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
        variables = {**pools, **environment, "PYTHONPATH": os.pathsep.join(paths)}
        variables.pop("PYTEST_CURRENT_TEST", None)
        key = backend_of(target), tuple(sorted(variables.items()))
        if wrapper := wrapper_of(target):  # a checker's log and limits must serve this worker alone
            self._server = _ForkServer(key[0], variables, wrapper)
        else:
            with _starting:
                if _fork_server(*key).is_dead:
                    _fork_server.cache_clear()
                self._server = _fork_server(*key)
        self._owns_server = bool(wrapper)
        self._log, self._used = memory_file(), memory_file()
        self._lifeline, their_lifeline = socket.socketpair()
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):  # large tensors then travel with fewer switches of process
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFERED_BYTES)
        self._socket = _WatchfulSocket(fileno=ours.detach())
        self.channel = Channel(self._socket)
        request = pickle.dumps((target, threads, str(Path.cwd())))
        with theirs, their_lifeline, memory_file() as page, contextlib.suppress(ConnectionError):
            page.truncate(ctypes.sizeof(Progress))
            self._progress = Progress.in_file(page.fileno())
            files = (their_lifeline, self._log, theirs, self._used, page)
            socket.send_fds(self._server.control, [request], [file.fileno() for file in files])
        self._told: list[int] = []
        self._used_bytes = 0
        self._earlier_kills = kills_for_memory()

    def allow(self, seconds: float, elements: int = 0) -> None:
        """Set the deadline, past which the channel raises `Hang`."""
        self._socket.deadline = Deadline(lambda: self._heard(0), self._progress, seconds, elements)
        self._socket.settimeout(self._socket.deadline.pause)

    def greeting(self, seconds: float) -> Greeting | Exception:
        """The worker's first message, or why there is none."""
        self.allow(seconds)
        try:
            greeting: Greeting | Exception = self.channel.receive()
        except (Hang, EOFError, ConnectionError) as error:
            cause = "hung" if isinstance(error, Hang) else self.death().message
            reason = f"the driver is broken: it {cause} while starting\n{self.printed()}"
            return Unavailable(reason.strip())
        self.printed()
        return greeting

    def death(self) -> Reply:
        """How the worker has ended, in place of the reply that it owes."""
        code = self.exit_code()
        if code == -signal.SIGKILL and kills_for_memory() > self._earlier_kills:
            message = "the system killed the kernel's process, since memory ran out"
            return Reply(Outcome.UNAVAILABLE, message, fatal=True, skip=Skip.OUT_OF_MEMORY)
        if code is None or code >= 0:
            message = "ended" if code is None else f"exited with {code}"
            return Reply(Outcome.CRASHED, message, fatal=True)
        hint = ", as when the machine runs out of memory" * (-code == signal.SIGKILL)
        message = f"died of {signal.Signals(-code).name}{hint}"
        return Reply(Outcome.CRASHED, message, fatal=True, signal=-code)

    def send_signal(self, number: int) -> None:
        if pid := self._heard(0):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def exit_code(self) -> int | None:
        """Waits for it. It is negative after a signal, and None if nobody tells."""
        return self._heard(1)

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def stop(self) -> None:
        self.kill()
        self.exit_code()
        for resource in (self._lifeline, self.channel, self._log, self._used):
            resource.close()
        if self._owns_server:
            self._server.control.close()

    def printed(self) -> str:
        """The end of what the worker has printed since the last call."""
        log = (self._server.log if self._server.is_dead else self._log).fileno()
        if not (length := os.fstat(log).st_size):
            return ""
        tail = os.pread(log, _KEPT_OUTPUT_BYTES, max(0, length - _KEPT_OUTPUT_BYTES))
        os.ftruncate(log, 0)
        os.lseek(log, 0, os.SEEK_SET)
        return tail.decode(errors="replace")

    def used_files(self) -> dict[str, str]:
        """Those that the worker has noted since the last call, with their fingerprints."""
        length = os.fstat(self._used.fileno()).st_size - self._used_bytes
        lines = os.pread(self._used.fileno(), length, self._used_bytes) if length else b""
        self._used_bytes += len(lines)
        return dict(map(json.loads, lines.splitlines()))

    def _heard(self, index: int) -> int | None:
        """The supervisor tells two numbers: the worker's id at once, its exit code at the end."""
        with contextlib.suppress(OSError):
            self._lifeline.settimeout(_SECONDS_TO_END)
            while len(self._told) <= index and (word := self._lifeline.recv(8)):
                self._told.append(int.from_bytes(word, signed=True))
        return self._told[index] if index < len(self._told) else None

"""Forks workers from a process that has imported a backend's libraries and run no user's code.

A new worker then costs milliseconds, so each kernel can have its own.

Usage: python -m kernelproof.device_impl.runtime.forkserver BACKEND SOCKET_FD
"""

import contextlib
import gc
import itertools
import os
import pickle
import resource
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial

import psutil

from kernelproof.device_impl.backends import backends, part_of
from kernelproof.device_impl.runtime import worker
from kernelproof.device_impl.runtime.processes import adopt_orphans, die_with_parent
from kernelproof.dtypes import DType
from kernelproof.op import built_in_classes

_LONGEST_REQUEST = 1 << 16
_DESCRIPTORS = 5


def main(backend: str, descriptor: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the supervisors
    with contextlib.suppress(Exception):  # the worker meets the error again, and reports it
        part_of(backend, "driver")
    control = socket.socket(fileno=int(descriptor))
    for number in itertools.count():
        request, descriptors, _, _ = socket.recv_fds(control, _LONGEST_REQUEST, _DESCRIPTORS)
        if not request:
            os._exit(0)
        if number == 1:  # a run with a single worker would gain nothing
            _import_what_workers_share()
        gc.freeze()  # or each worker's collections would visit, and so copy, all these pages
        _fork(partial(_supervise, control, request, *descriptors))
        for received in descriptors:
            os.close(received)


def _import_what_workers_share() -> None:
    backends()
    for op in built_in_classes().values():
        op.parameters()
    for dtype in DType:
        _ = dtype.storage


def _fork(job: Callable[[], None]) -> int:
    if child := os.fork():
        return child
    try:
        job()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # some drivers hang in their exit handlers


def _supervise(
    control: socket.socket, request: bytes, lifeline_fd: int, log: int, *for_worker: int
) -> None:
    """Runs one worker until it dies or the client hangs up, then ends all that it started."""
    control.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    adopt_orphans()
    lifeline = socket.socket(fileno=lifeline_fd)

    def work() -> None:
        lifeline.close()
        os.setsid()
        die_with_parent()
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log, stream.fileno())
        for own in (log, *for_worker):
            os.set_inheritable(own, False)
        target, threads, folder = pickle.loads(request)
        worker.main(target, threads, folder, *for_worker)

    def kill_on_hang_up() -> None:
        with contextlib.suppress(OSError):
            lifeline.recv(1)
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    pid = _fork(work)
    with contextlib.suppress(OSError):
        lifeline.sendall(pid.to_bytes(8))
    threading.Thread(target=kill_on_hang_up, daemon=True).start()
    while (ended := os.wait())[0] != pid:
        pass
    _kill_descendants()
    with contextlib.suppress(OSError):
        lifeline.sendall(os.waitstatus_to_exitcode(ended[1]).to_bytes(8, signed=True))


def _kill_descendants() -> None:
    """Orphans become this process's children, so even a daemon is found in the end."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for child in psutil.Process().children():
                    child.kill()
                os.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])

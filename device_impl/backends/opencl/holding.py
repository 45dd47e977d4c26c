"""Holds a queue back while launches are added, so that a GPU then runs them without a pause.

A launch that finds the GPU idle is slower to start, by 3 microseconds on an NVIDIA H200. CUDA's
calls are timed on a busy GPU too.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from kernelproof.device_impl.backends.opencl.loader import cl

_LONGEST_SECONDS = 0.05  # a launch that stages its views waits for the queue, and must not hang


@contextmanager
def held(queue: cl.CommandQueue) -> Iterator[None]:
    gate, filled = cl.UserEvent(queue.context), threading.Event()

    def release() -> None:
        filled.wait(_LONGEST_SECONDS)
        gate.set_status(cl.command_execution_status.COMPLETE)

    cl.enqueue_barrier(queue, wait_for=[gate])
    releaser = threading.Thread(target=release)
    releaser.start()
    try:
        yield
    finally:
        filled.set()
        releaser.join()

"""The messages between a client and its worker. Tensor data follows a message as raw bytes.

Those of each run have no slots, since these take several times as long to pickle.
"""

import contextlib
import pickle
import socket
from functools import lru_cache
from typing import Any

import attrs
import cloudpickle
import numpy as np

from kernelproof.device_impl.layout import Border
from kernelproof.device_impl.runtime.builds import Needs
from kernelproof.device_impl.runtime.configurations import Choice
from kernelproof.device_impl.runtime.driver import DeviceInfo
from kernelproof.device_impl.runtime.faults import Breach
from kernelproof.device_impl.runtime.fences import Placement
from kernelproof.dtypes import Array
from kernelproof.op import Op, built_in_classes
from kernelproof.outcomes import Outcome, Skip
from kernelproof.strides import View
from kernelproof.tensors import TensorSpec


@attrs.frozen
class Greeting:
    """A worker's first message, unless its device is unavailable."""

    info: DeviceInfo
    compiles: bool
    """Whether its kernels may be compiled as they are launched."""


@attrs.frozen
class Load:
    """Import the worker's one kernel. Answered by a `Reply`."""

    payload: bytes
    import_path: list[str]
    with_patches: bool
    """Whether to ask the client how it has changed each of the user's modules."""


@attrs.frozen(slots=False)
class Task:
    """What a worker needs to know of a case."""

    parameters: dict[str, Any]
    """Of the kernel's op, whose class a worker may know only through the kernel."""
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    views: tuple[View, ...]
    in_place: int | None
    modifiable: tuple[int, ...]
    borders: tuple[Border | None, ...]
    subgroup_size: int | None


@lru_cache(maxsize=1)  # the runs of one case follow one another
def packed_task(op: Op, *tensors: Any) -> bytes:
    """`tensors` are the fields of a `Task` after its parameters."""
    # Only a user's parameters may need the slower pickler.
    pickler: Any = pickle if type(op) is built_in_classes().get(op.name) else cloudpickle
    pickled: bytes = pickler.dumps(Task(op.arguments(), *tensors))
    return pickled


@attrs.frozen(slots=False)
class Run:
    """Followed by each input, then the first contents of each output that is not an input."""

    task: bytes
    placement: Placement
    hold: bool = False
    """Whether the worker's stopwatch keeps the run, so that it can be timed."""
    choice: Choice = ()
    dry: bool = False
    """Whether launches are only noted. No arrays follow then, in either direction."""


@attrs.frozen
class Call:
    """Call a pickled function with the worker's stopwatch. Its `Reply` holds the result."""

    payload: bytes
    import_path: list[str]


@attrs.frozen(slots=False)
class Reply:
    """After a run that `PASSED` its fences the outputs follow; after `INPUT_MODIFIED`, that one.

    In place of a reply the worker may send a `UsageError`, which stops the run.
    """

    outcome: Outcome
    message: str = ""
    variant: str = ""
    modified_input: int | None = None
    fatal: bool = False
    value: Any = None
    skip: Skip | None = None
    signal: int | None = None
    """The one that ended the worker."""
    breach: Breach | None = None
    origin: str = ""
    suspects: tuple[Breach, ...] = ()
    """Of a run without guard pages: for each allocation, what a fault on its page would mean."""
    needs: Needs | None = None
    """Of a dry run."""


class Channel:
    """Arrays go straight between their own memory and the socket, so no copy is held."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._reader = connection.makefile("rb", buffering=1 << 16)
        self._writer = connection.makefile("wb", buffering=1 << 16)

    def send(self, message: object, *arrays: Array) -> None:
        pickled = pickle.dumps(message)
        self._writer.write(len(pickled).to_bytes(8) + pickled)
        for array in arrays:
            is_constant = array.size > 1 and not any(array.strides)  # it travels as one element
            self._writer.write(bytes([is_constant]))
            self._writer.write(raw_bytes(array.flat[:1] if is_constant else array))
        self._writer.flush()

    def receive(self) -> Any:
        length = int.from_bytes(self._fill(bytearray(8)))
        return pickle.loads(self._fill(bytearray(length)))

    def receive_into(self, array: Array) -> None:
        if self._fill(bytearray(1))[0]:
            dense = np.empty((), array.dtype)
        else:
            dense = array if array.flags.c_contiguous else np.empty(array.shape, array.dtype)
        self._fill(raw_bytes(dense))
        if dense is not array:
            array[...] = dense

    def receive_array(self, spec: TensorSpec) -> Array:
        array = np.empty(spec.stored_shape, spec.dtype.storage)
        self.receive_into(array)
        return array

    def close(self) -> None:
        with contextlib.suppress(OSError):  # the writer may hold bytes for a peer that is gone
            self._writer.close()
        self._reader.close()
        self.connection.close()

    def _fill(self, buffer: Any) -> Any:
        if self._reader.readinto(buffer) != len(buffer):
            raise EOFError
        return buffer


def raw_bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data

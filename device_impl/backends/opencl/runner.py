"""One open OpenCL device."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.device_impl.backends.opencl import oclgrind
from kernelproof.device_impl.backends.opencl.grids import Limits, work_sizes
from kernelproof.device_impl.backends.opencl.loader import cl, driver_name
from kernelproof.device_impl.backends.opencl.memory import Binding, DeviceMemory, HostMemory, reach
from kernelproof.device_impl.backends.opencl.programs import Entry, Programs
from kernelproof.device_impl.runtime.arguments import Parameter, converted, untyped
from kernelproof.device_impl.runtime.device import DeviceTensor, LocalMemory, Struct
from kernelproof.device_impl.runtime.driver import (
    AdapterError,
    BoundLaunch,
    DeviceInfo,
    Driver,
    Fault,
)
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.device_impl.runtime.launch import Launch
from kernelproof.dtypes import Array
from kernelproof.errors import Unsupported
from kernelproof.outcomes import Outcome

_STATUS = cl.status_code
_BEYOND_THE_DEVICE = (
    _STATUS.MEM_OBJECT_ALLOCATION_FAILURE,
    _STATUS.INVALID_BUFFER_SIZE,
    _STATUS.INVALID_GLOBAL_WORK_SIZE,
)
_BAD_LOCAL = (_STATUS.INVALID_WORK_GROUP_SIZE, _STATUS.INVALID_WORK_ITEM_SIZE)


class OpenClDriver(Driver):
    def __init__(self, device: cl.Device, host_memory: bool) -> None:
        self._log = oclgrind.log() if oclgrind.is_oclgrind(device) else None
        self.info = _described(device, host_memory)
        profiled = cl.command_queue_properties.PROFILING_ENABLE
        self._queue = cl.CommandQueue(cl.Context([device]), device, profiled)
        self._programs = Programs(self._queue)
        self._memory = (HostMemory if host_memory else DeviceMemory)(self._queue)
        self._limits = Limits(
            is_cpu=bool(device.type & cl.device_type.CPU),
            group=device.max_work_group_size,
            group_axes=tuple(device.max_work_item_sizes),
            local_bytes=device.local_mem_size,
            constant_bytes=device.max_constant_buffer_size,
        )
        self._events: list[cl.Event] | None = None

    def bind(self, launch: Launch) -> BoundLaunch:
        binding = Binding()
        with _reported():
            entry = self._programs.entry(launch.program, launch.entry)
            values = self._typed(entry, launch.args)
            self._check_limits(entry, values)
            grid, local = work_sizes(launch, entry, self._limits)
            if 0 in grid:
                return lambda: None
            args = [self._argument(value, binding) for value in values]

        def run() -> None:
            with _reported(f"{entry.name} with grid={grid} and local={local}: "):
                for step in binding.before:
                    step()
                _set_arguments(entry, args)
                event = cl.enqueue_nd_range_kernel(self._queue, entry.kernel, grid, local)
                if self._events is not None:
                    self._events.append(event)
                for step in binding.after:
                    step()

        return run

    def finish(self) -> None:
        with _reported():
            self._queue.finish()
        if self._log:
            self._log.check()

    def download(self, allocation: Allocation) -> None:
        with _reported():
            self._memory.download(allocation)

    def upload(self, allocation: Allocation) -> None:
        with _reported():
            self._memory.upload(allocation)

    def release(self) -> None:
        self._memory.release()

    def elapsed(self, launches: Sequence[BoundLaunch]) -> float:
        """On a GPU, the time in the kernels themselves, without staging or gaps between them."""
        if not self.info.is_gpu:
            return super().elapsed(launches)
        self._events = []
        try:
            super().elapsed(launches)
            return sum(event.profile.end - event.profile.start for event in self._events) / 1e9
        finally:
            self._events = None

    def _typed(self, entry: Entry, given: Sequence[Any]) -> list[Any]:
        self._programs.resolve_typedefs(entry, given)
        args = list(given)
        for index in entry.unresolved:
            if index < len(args) and isinstance(args[index], Struct):
                args[index] = self._by_value(entry, index, args[index])
        return list(map(_sized, entry.parameters, converted(entry.name, entry.parameters, args)))

    def _by_value(self, entry: Entry, index: int, struct: Struct) -> Array:
        """Not every driver checks a struct's size, and a wrong one would get the kernel blamed."""
        packed, parameter = _packed(struct), entry.parameters[index]
        size = self._programs.size_of(entry.program, parameter.type_name)
        if packed.size != size:
            raise AdapterError(
                f"argument {index + 1} of {entry.name} is '{parameter}', which has {size} bytes; "
                f"the adapter's struct has {packed.size}"
            )
        return packed

    def _check_limits(self, entry: Entry, values: Sequence[Any]) -> None:
        needed = entry.local_bytes + sum(v.nbytes for v in values if isinstance(v, LocalMemory))
        if needed > self._limits.local_bytes:
            raise Unsupported(
                f"{entry.name} needs {needed} bytes of local memory; "
                f"the device has {self._limits.local_bytes}"
            )
        for index in entry.constant_pointers:
            value = values[index]
            if isinstance(value, DeviceTensor) and reach(value) > self._limits.constant_bytes:
                raise Unsupported(
                    f"'{entry.parameters[index]}' is given {reach(value)} bytes; "
                    f"the device's constant memory has {self._limits.constant_bytes}"
                )

    def _argument(self, value: Any, binding: Binding) -> Any:
        if isinstance(value, DeviceTensor):
            return self._memory.pointer(value, binding)
        if isinstance(value, Struct):
            flags = cl.mem_flags.COPY_HOST_PTR
            return cl.Buffer(self._queue.context, flags, hostbuf=_packed(value))
        if isinstance(value, LocalMemory):
            return cl.LocalMemory(max(1, value.nbytes))
        return value


def _sized(parameter: Parameter, value: Any) -> Any:
    """A vector of three lanes has the size of four. Bytes are copied, as adapters reuse arrays."""
    if parameter.lanes == 3:
        return np.append(value, value[:1])
    return value.tobytes() if isinstance(value, np.ndarray | np.void) else value


def _packed(struct: Struct) -> Array:
    fields = tuple(map(untyped, struct.fields))
    if not fields or not all(isinstance(field, np.generic) for field in fields):
        raise AdapterError("an OpenCL struct holds numbers only; pass tensors as arguments")
    layout = np.dtype([("", field.dtype) for field in fields], align=True)
    return np.array([fields], layout).view(np.uint8)


def _set_arguments(entry: Entry, args: Sequence[Any]) -> None:
    for index, argument in enumerate(args):
        try:
            entry.kernel.set_arg(index, argument)
        except cl.LogicError as error:
            raise AdapterError(
                f"argument {index + 1} of {entry.name} is '{entry.parameters[index]}', "
                f"and the driver refuses the adapter's value: {error}"
            ) from None


@contextmanager
def _reported(launch: str = "") -> Iterator[None]:
    """Passes on a driver's error in its own words."""
    try:
        yield
    except cl.Error as error:
        if error.code in _BEYOND_THE_DEVICE:
            raise Unsupported(f"{launch}{error}") from None
        if error.code in _BAD_LOCAL:
            raise AdapterError(f"the device refuses the local size of {launch}{error}") from None
        # After a bad access, a GPU fails every later call on the context.
        raise Fault(Outcome.CRASHED, f"{launch}{error}", fatal=True) from None


def _described(device: cl.Device, host_memory: bool) -> DeviceInfo:
    extensions = device.extensions.split()
    # Without the extension, half exists only in vload_half and vstore_half, which are exact.
    configs = {"F32": device.single_fp_config}
    if "cl_khr_fp16" in extensions:
        configs["F16"] = device.half_fp_config
    if "cl_khr_fp64" in extensions:
        configs["F64"] = device.double_fp_config

    def lacking(feature: int) -> frozenset[str]:
        return frozenset(name for name, config in configs.items() if not config & feature)

    emulated = oclgrind.is_oclgrind(device)
    return DeviceInfo(
        name=device.name.strip(),
        version=driver_name(device),
        arithmetic=Arithmetic(
            flushed=lacking(cl.device_fp_config.DENORM),
            truncated=lacking(cl.device_fp_config.ROUND_TO_NEAREST),
        ),
        is_gpu=bool(device.type & cl.device_type.GPU) and not emulated,
        emulated=emulated,
        host_memory=host_memory,
        buffer_alignment=device.mem_base_addr_align // 8,
        max_elements=oclgrind.MAX_ELEMENTS if emulated else None,
    )

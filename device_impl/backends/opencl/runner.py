"""One open OpenCL device."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.device_impl.backends.opencl import intel, oclgrind, subgroups
from kernelproof.device_impl.backends.opencl.features import Features
from kernelproof.device_impl.backends.opencl.grids import Sizes, work_sizes
from kernelproof.device_impl.backends.opencl.holding import held
from kernelproof.device_impl.backends.opencl.images import Image, sampler
from kernelproof.device_impl.backends.opencl.loader import cl, driver_name, is_pocl
from kernelproof.device_impl.backends.opencl.memory import (
    DeviceBuffer,
    SimulatedBuffer,
    in_copies,
    in_place,
    reach,
)
from kernelproof.device_impl.backends.opencl.pocl_cache import pocl_cache
from kernelproof.device_impl.backends.opencl.programs import BuiltKernel, Programs
from kernelproof.device_impl.backends.opencl.sources import mentions
from kernelproof.device_impl.backends.opencl.structs import packed
from kernelproof.device_impl.runtime.arguments import Parameter, converted
from kernelproof.device_impl.runtime.copies import Copies, CopyingDriver, View
from kernelproof.device_impl.runtime.device import DeviceTensor, LocalMemory, Struct
from kernelproof.device_impl.runtime.driver import BoundLaunch, DeviceInfo
from kernelproof.device_impl.runtime.faults import AdapterError, Fault
from kernelproof.device_impl.runtime.fences import Allocation
from kernelproof.device_impl.runtime.launch import Launch
from kernelproof.dtypes import DType
from kernelproof.errors import MissingFeature
from kernelproof.outcomes import Outcome

_STATUS = cl.status_code
_BEYOND_THE_DEVICE = (
    _STATUS.MEM_OBJECT_ALLOCATION_FAILURE,
    _STATUS.INVALID_BUFFER_SIZE,
    _STATUS.INVALID_GLOBAL_WORK_SIZE,
)
_BAD_LOCAL = (_STATUS.INVALID_WORK_GROUP_SIZE, _STATUS.INVALID_WORK_ITEM_SIZE)
_TOO_LARGE_A_GROUP = (*_BAD_LOCAL, _STATUS.OUT_OF_RESOURCES)


class OpenClDriver(CopyingDriver[DeviceBuffer | SimulatedBuffer]):
    def __init__(self, device: cl.Device, host_memory: bool) -> None:
        self._log = oclgrind.log() if oclgrind.is_oclgrind(device) else None
        self._cache = pocl_cache() if is_pocl(device) else None
        self._features = Features(device)
        self.info = _described(device, host_memory, self._features.listed())
        # Intel's runtime destroys a context that only a queue refers to.
        self._context = cl.Context([device])
        profiled = cl.command_queue_properties.PROFILING_ENABLE
        self._queue = cl.CommandQueue(self._context, device, profiled)
        self._programs = Programs(self._queue, self._features)
        buffer = partial(SimulatedBuffer if self._log else DeviceBuffer, self._queue)
        self.copies = Copies(buffer, self.info.buffer_alignment, may_overlap=False)
        self._device = device
        self._events: list[cl.Event] | None = None

    def bind(self, launch: Launch) -> BoundLaunch:
        with _reported():
            kernel = self._kernel(launch)
            values = self._typed(kernel, launch.args)
            self._check_limits(kernel, values)
            grid, local = work_sizes(launch, kernel, self._device)
            if 0 in grid:
                return lambda: None
            args = list(map(self._argument, values))
            written = [value for value in values if isinstance(value, Image) and value.is_written]
            views = [arg for arg in args if isinstance(arg, View)]
            fixed = nullcontext(in_place(self._queue, views)) if self.info.host_memory else None

        def run() -> None:
            with (
                _reported(f"{kernel.name} with grid={grid} and local={local}: "),
                fixed or in_copies(self.copies, views) as pointers,
            ):
                _set_arguments(kernel, [pointers[a] if isinstance(a, View) else a for a in args])
                event = self._enqueued(kernel, grid, local)
                if self._events is not None:
                    self._events.append(event)
            with _reported():
                for image in written:
                    image.write_back()

        return run

    def finish(self) -> None:
        with _reported():
            self._queue.finish()
        if self._cache:
            self._cache.save()
        if self._log:
            self._log.check(self._features)

    def download(self, allocation: Allocation) -> None:
        with _reported():
            super().download(allocation)

    def upload(self, allocation: Allocation) -> None:
        with _reported():
            super().upload(allocation)

    def elapsed(self, launches: Sequence[BoundLaunch]) -> float:
        """On a GPU, the time in the kernels themselves, without staging or gaps between them."""
        if not self.info.is_gpu:
            return super().elapsed(launches)
        self._events = []
        try:
            with _reported(), held(self._queue):
                for launch in launches:
                    launch()
            self.finish()
            return sum(event.profile.end - event.profile.start for event in self._events) / 1e9
        finally:
            self._events = None

    def _kernel(self, launch: Launch) -> BuiltKernel:
        size = self.subgroup_size
        if size and "subgroups" in self.info.features and mentions(launch.program, "sub_group"):
            return subgroups.kernel_with(size, launch, self._programs, self._device)
        return self._programs.kernel(launch.program, launch.entry)

    def _enqueued(self, kernel: BuiltKernel, grid: Sizes, local: Sizes | None) -> cl.Event:
        try:
            return cl.enqueue_nd_range_kernel(self._queue, kernel.handle, grid, local)
        except cl.Error as error:
            # NVIDIA often takes more than it reports for a kernel, so this is not checked before.
            if error.code in _TOO_LARGE_A_GROUP and math.prod(local or ()) > kernel.largest_group:
                raise MissingFeature(
                    f"{kernel.name} runs in groups of at most {kernel.largest_group} work items on "
                    f"this device, not local={local}; PoCL takes 4096"
                ) from None
            raise

    def _typed(self, kernel: BuiltKernel, given: Sequence[Any]) -> list[Any]:
        self._programs.resolve_typedefs(kernel, given)
        args = list(given)
        for index, (parameter, arg) in enumerate(zip(kernel.parameters, given, strict=False)):
            by_pointer = parameter.kind == "pointer"
            if isinstance(arg, Struct) and (by_pointer or index in kernel.unresolved):
                data = packed(arg, parameter, partial(self._programs.struct_bytes, kernel.program))
                args[index] = Struct((data,)) if by_pointer else data
        opaque = {i: d for i, d in enumerate(kernel.signature) if d.is_image or d.is_sampler}
        plain = [None if index in opaque else arg for index, arg in enumerate(args)]
        values = converted(kernel.name, kernel.parameters, plain)
        for index, declared in opaque.items():
            values[index] = (
                Image(self._queue, kernel.program, declared, args[index], self.info.host_memory)
                if declared.is_image
                else sampler(self._context, declared, args[index])
            )
        return list(map(_sized, kernel.parameters, values))

    def _check_limits(self, kernel: BuiltKernel, values: Sequence[Any]) -> None:
        needed = kernel.local_bytes + sum(v.nbytes for v in values if isinstance(v, LocalMemory))
        if needed > (most := self._device.local_mem_size):
            raise MissingFeature(
                f"{kernel.name} needs {needed} bytes of local memory; "
                f"the device has {most}, and CPUs under PoCL have the most"
            )
        for index in kernel.constant_pointers:
            size = reach(View.of(values[index])) if isinstance(values[index], DeviceTensor) else 0
            if size > (most := self._device.max_constant_buffer_size):
                raise MissingFeature(
                    f"'{kernel.parameters[index]}' is given {size} bytes; the device's constant "
                    f"memory has {most}, and AMD's GPUs have the most"
                )

    def _argument(self, value: Any) -> Any:
        if isinstance(value, DeviceTensor):
            return View.of(value)
        if isinstance(value, Image):
            return value.handle
        if isinstance(value, Struct):
            flags = cl.mem_flags.COPY_HOST_PTR
            return cl.Buffer(self._context, flags, hostbuf=value.fields[0])
        if isinstance(value, LocalMemory):
            return cl.LocalMemory(max(1, value.nbytes))
        return np.uintp(0) if value is None else value  # not every pyopencl takes None


def _sized(parameter: Parameter, value: Any) -> Any:
    """A vector of three lanes has the size of four. Bytes are copied, as adapters reuse arrays."""
    if parameter.lanes == 3:
        return np.append(value, value[:1])
    return value.tobytes() if isinstance(value, np.ndarray | np.void) else value


def _set_arguments(kernel: BuiltKernel, args: Sequence[Any]) -> None:
    for index, argument in enumerate(args):
        try:
            kernel.handle.set_arg(index, argument)
        except cl.LogicError as error:
            raise AdapterError(
                f"argument {index + 1} of {kernel.name} is '{kernel.parameters[index]}', "
                f"and the driver refuses the adapter's value: {error}"
            ) from None


@contextmanager
def _reported(launch: str = "") -> Iterator[None]:
    """Passes on a driver's error in its own words."""
    try:
        yield
    except cl.Error as error:
        if error.code in _BEYOND_THE_DEVICE:
            raise MissingFeature(f"{launch}{error}; it takes a device with more memory") from None
        if error.code in _BAD_LOCAL:
            raise AdapterError(f"the device refuses the local size of {launch}{error}") from None
        # After a bad access, a GPU fails every later call on the context.
        raise Fault(Outcome.CRASHED, f"{launch}{error}", fatal=True) from None


def _described(device: cl.Device, host_memory: bool, features: tuple[str, ...]) -> DeviceInfo:
    # Without the extension, half exists only in vload_half and vstore_half, which are exact.
    configs = {DType.F32: device.single_fp_config}
    if "fp16" in features:
        configs[DType.F16] = device.half_fp_config
    if "fp64" in features:
        configs[DType.F64] = device.double_fp_config

    def lacking(feature: int) -> frozenset[str]:
        return frozenset(name for name, config in configs.items() if not config & feature)

    emulated = oclgrind.is_oclgrind(device)
    return DeviceInfo(
        name="Intel OpenCL on " * intel.is_cpu_runtime(device) + device.name.strip(),
        version=driver_name(device),
        arithmetic=Arithmetic(
            embedded=device.profile == "EMBEDDED_PROFILE",
            flushed=lacking(cl.device_fp_config.DENORM),
            truncated=lacking(cl.device_fp_config.ROUND_TO_NEAREST),
        ),
        is_gpu=bool(device.type & cl.device_type.GPU) and not emulated,
        emulated=emulated,
        host_memory=host_memory,
        buffer_alignment=device.mem_base_addr_align // 8,
        max_elements=oclgrind.MAX_ELEMENTS if emulated else None,
        features=features,
    )

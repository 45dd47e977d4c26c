"""Launches the kernels of CUDA C++ programs."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from kernelproof.device_impl.backends.cuda import building, headers
from kernelproof.device_impl.backends.cuda.api import STATUS, CudaError, attribute, call, cu
from kernelproof.device_impl.backends.cuda.gpu import GpuDriver
from kernelproof.device_impl.backends.cuda.grids import Limits, blocks_and_threads
from kernelproof.device_impl.backends.cuda.memory import Bytes
from kernelproof.device_impl.backends.cuda.packing import packed_arguments
from kernelproof.device_impl.backends.cuda.shared_memory import MOST_DYNAMIC
from kernelproof.device_impl.runtime.device import DeviceTensor
from kernelproof.device_impl.runtime.driver import BoundLaunch, Driver
from kernelproof.device_impl.runtime.faults import AdapterError, BuildError
from kernelproof.device_impl.runtime.launch import Launch, Program
from kernelproof.device_impl.toolchain.remembering import remembered
from kernelproof.dtypes import Array
from kernelproof.errors import MissingFeature, Unavailable

_ALLOCATION_ALIGNMENT = 256  # what cudaMalloc promises
_FUNCTION = cu.CUfunction_attribute
_REFUSALS = (STATUS.CUDA_ERROR_INVALID_VALUE, STATUS.CUDA_ERROR_INVALID_CLUSTER_SIZE)


@attrs.frozen
class _Kernel:
    function: Any
    build: building.Build
    limits: Limits


class CudaDriver(GpuDriver):
    def __init__(self, tool: str) -> None:
        super().__init__("CUDA", tool, _ALLOCATION_ALIGNMENT)
        headers.nvidia_folders()
        compiler, driver = building.version(), call(cu.cuDriverGetVersion) // 1000
        if compiler[0] > driver:
            raise Unavailable(
                f"the driver is for CUDA {driver} and cannot run what NVRTC {compiler[0]} builds; "
                f"update it, or `pip install 'cuda-toolkit[cccl,cudart,nvcc,nvrtc]=={driver}.*'` "
                "in place of the extra"
            )
        version = self.info.version.replace("CUDA", "NVRTC {}.{}".format(*compiler), 1)
        self.info = attrs.evolve(self.info, version=version)
        major, minor = (attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        # With the "a", a kernel may use what only this generation has, such as wgmma.
        self._architecture = f"sm_{major}{minor}{'a' * (major >= 9)}"
        self._stream: Any = 0

    def bind(self, launch: Launch) -> BoundLaunch:
        kernel = self._kernel(launch.program, launch.entry)
        structs: list[Bytes] = []

        def address_of(value: DeviceTensor | Array) -> int:
            if isinstance(value, DeviceTensor):
                allocation = value.allocation
                return self.copy_of(allocation).pointer(value.address - allocation.address)
            structs.append(Bytes(value))
            return structs[-1].address

        values = packed_arguments(launch.entry, kernel.build.parameters, launch.args, address_of)
        blocks, threads = blocks_and_threads(launch, kernel.limits)
        if 0 in blocks:
            return lambda: None
        call_shape = (*blocks, *threads, launch.shared)

        def run(_kept_alive: object = structs) -> None:
            pointers = np.array([value.ctypes.data for value in values], np.uint64)
            where = (self._stream, pointers.ctypes.data, 0)
            if not self._stream:  # which is set only while launches are timed
                self.poison_shared_memory()
            try:
                call(cu.cuLaunchKernel, kernel.function, *call_shape, *where)
            except CudaError as error:
                if error.status not in _REFUSALS:
                    raise
                chevrons = f"<<<{blocks}, {threads}, {launch.shared}>>>"
                raise AdapterError(
                    f"the driver refuses {launch.entry}{chevrons}: {error}"
                ) from None

        return run

    def code_digest(self, launch: Launch) -> str:
        return self._kernel(launch.program, launch.entry).build.digest

    def elapsed(self, launches: Sequence[BoundLaunch]) -> float:
        """The launches run as one graph, so the time that Python takes for each is left out."""
        stream, start, end = self._timers()
        call(cu.cuStreamBeginCapture, stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
        external = cu.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL
        call(cu.cuEventRecordWithFlags, start, stream, external)
        self._stream = stream
        for launch in launches:
            launch()
        self._stream = 0
        call(cu.cuEventRecordWithFlags, end, stream, external)
        graph = call(cu.cuStreamEndCapture, stream)
        ready = call(cu.cuGraphInstantiate, graph, 0)
        call(cu.cuGraphLaunch, ready, stream)
        self.finish()
        call(cu.cuGraphExecDestroy, ready)
        call(cu.cuGraphDestroy, graph)
        return float(call(cu.cuEventElapsedTime, start, end)) / 1000

    @remembered
    def _timers(self) -> tuple[Any, Any, Any]:
        return call(cu.cuStreamCreate, 0), call(cu.cuEventCreate, 0), call(cu.cuEventCreate, 0)

    @remembered
    def _kernel(self, program: Program, entry: str) -> _Kernel:
        build = building.built(program, entry, self._architecture)
        try:
            module = call(cu.cuModuleLoadData, build.cubin)
        except CudaError as error:
            if error.status == STATUS.CUDA_ERROR_NO_BINARY_FOR_GPU:
                raise MissingFeature(
                    f"its options build for another GPU than this {self._architecture}"
                ) from None
            self.finish()  # the error may be that of an earlier launch
            raise BuildError(f"the driver cannot load {entry}: {error}") from None
        function = call(cu.cuModuleGetFunction, module, build.symbol.encode())
        static, threads = (
            call(cu.cuFuncGetAttribute, getattr(_FUNCTION, f"CU_FUNC_ATTRIBUTE_{name}"), function)
            for name in ("SHARED_SIZE_BYTES", "MAX_THREADS_PER_BLOCK")
        )
        shared = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") - static
        call(cu.cuFuncSetAttribute, function, MOST_DYNAMIC, shared)
        return _Kernel(function, build, Limits(threads, shared))


def open_driver(selector: str, threads: int) -> Driver:
    return CudaDriver(selector)

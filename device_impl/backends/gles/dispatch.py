"""The driver: turns a launch into the calls that set a shader's arguments and dispatch it."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import attrs
import numpy as np
from numpy.lib.array_utils import byte_bounds

from kernelproof.arithmetic import Arithmetic
from kernelproof.device_impl.backends.gles import loop_cap
from kernelproof.device_impl.backends.gles.api import gl
from kernelproof.device_impl.backends.gles.binding import Storage, match_arguments
from kernelproof.device_impl.backends.gles.block_layout import WORD, BlockLayout
from kernelproof.device_impl.backends.gles.buffers import GlBuffer, raise_gl_error
from kernelproof.device_impl.backends.gles.context import Context
from kernelproof.device_impl.backends.gles.features import features_of
from kernelproof.device_impl.backends.gles.probes import Findings, Stray
from kernelproof.device_impl.backends.gles.shader import Shader
from kernelproof.device_impl.runtime.copies import Copies, CopyingDriver, View
from kernelproof.device_impl.runtime.device import DeviceTensor, Struct
from kernelproof.device_impl.runtime.driver import BoundLaunch, DeviceInfo
from kernelproof.device_impl.runtime.faults import AdapterError, Fault, OutOfBounds
from kernelproof.device_impl.runtime.launch import Launch, Program, Source
from kernelproof.device_impl.toolchain.remembering import remembered
from kernelproof.dtypes import DType
from kernelproof.errors import MissingFeature, Unsupported
from kernelproof.outcomes import Outcome

_FLOATS = frozenset({DType.F32, DType.F16})  # highp and mediump
_VEC4_BYTES = 16
_MOST_GROUPS = (2**31 - 1, 65535, 65535)
_BARRIERS = gl.GL_SHADER_STORAGE_BARRIER_BIT | gl.GL_BUFFER_UPDATE_BARRIER_BIT


@attrs.frozen
class _Dispatch:
    shader: Shader
    groups: tuple[int, ...]
    storage: dict[int, Storage]
    """The argument for each binding."""
    ranges: dict[int, tuple[View, int]] = attrs.field(factory=dict)
    """For each binding that takes a tensor, the start and the size of what the block sees."""
    steps: list[Callable[[], None]] = attrs.field(factory=list)
    """Calls that set everything but the ranges."""


class GlesDriver(CopyingDriver[GlBuffer]):
    def __init__(self, context: Context) -> None:
        self.info = DeviceInfo(
            context.renderer,
            context.version,
            Arithmetic(glsl=True, flushed=_FLOATS, truncated=_FLOATS),
            is_gpu=context.is_gpu,
            host_memory=False,
            buffer_alignment=_VEC4_BYTES,
            features=features_of(context),
        )
        self._context = context
        # Unlike OpenCL, GLSL assumes that blocks may overlap unless they are `restrict`.
        self.copies = Copies(GlBuffer, context.storage_alignment, may_overlap=True)
        self._findings = Findings()

    def bind(self, launch: Launch) -> BoundLaunch:
        if launch.entry != "main" or launch.program.options:
            raise AdapterError("a shader starts at main and takes no options; choose with defines")
        if launch.grid is None:
            raise AdapterError("a shader needs a grid, which counts its invocations")
        local = _three_axes("local", launch.local, least=1) if launch.local else None
        shader = self._shader(launch.program, local)
        if local and local != shader.local:
            raise AdapterError(f"local is {local}, but {shader.name} declares {shader.local}")
        groups = self._groups(_three_axes("grid", launch.grid, least=0), shader.local)
        # This comes first, since the strides of such a tensor may not fit the shader's integers.
        self._refuse_large_tensors(launch.args)
        arguments = match_arguments(shader.name, shader.interface, launch.args)
        dispatch = _Dispatch(shader, groups, arguments.storage)
        dispatch.steps.extend(map(partial, shader.setters, arguments.uniforms))
        self._add_storage_blocks(dispatch)
        for binding, struct in enumerate(arguments.uniform_blocks):
            layout = shader.layouts[shader.interface.uniform_blocks[binding]]
            self._add_struct(dispatch, gl.GL_UNIFORM_BUFFER, binding, layout, struct)
        return partial(self._dispatch, dispatch)

    def finish(self) -> None:
        gl.glFinish()
        raise_gl_error()

    @remembered
    def _shader(self, program: Program, local: tuple[int, ...] | None) -> Shader:
        return Shader(program, local, self._context)

    def _groups(self, grid: Sequence[int], local: Sequence[int]) -> tuple[int, ...]:
        groups = tuple(-(-extent // size) for extent, size in zip(grid, local, strict=True))
        limits = self._context.max_groups
        if all(groups) and any(n > limit for n, limit in zip(groups, limits, strict=True)):
            message = f"needs {groups} work groups; the device takes at most {limits}"
            if all(n <= most for n, most in zip(groups, _MOST_GROUPS, strict=True)):
                raise MissingFeature(f"{message}, and NVIDIA's GPUs {_MOST_GROUPS}")
            raise Unsupported(message)
        return groups

    def _add_storage_blocks(self, dispatch: _Dispatch) -> None:
        shader, target = dispatch.shader, gl.GL_SHADER_STORAGE_BUFFER
        for binding, given in dispatch.storage.items():
            blocks = shader.interface.storage[binding]
            if isinstance(given, DeviceTensor):
                dispatch.ranges[binding] = self._range(given)
            elif given is None:
                dispatch.steps.append(partial(gl.glBindBufferBase, target, binding, 0))
            else:
                self._add_struct(dispatch, target, binding, shader.layouts[blocks[0]], given)
        if shader.extents_location >= 0 and shader.open_arrays:
            extents = [
                _extent(shader.layouts[block], dispatch.storage[block.binding])
                for block in shader.open_arrays
            ]
            values = np.array(extents, np.int32)
            dispatch.steps.append(
                partial(gl.glUniform2iv, shader.extents_location, len(extents), values)
            )
        if shader.probe_binding is not None:
            dispatch.steps.append(partial(self._findings.bind, shader.probe_binding))

    def _add_struct(
        self,
        dispatch: _Dispatch,
        target: int,
        binding: int,
        layout: BlockLayout | None,
        struct: Struct,
    ) -> None:
        if layout is not None:
            buffer = GlBuffer.holding(layout.packed(struct))
            dispatch.steps.append(partial(buffer.bind, target, binding))

    def _refuse_large_tensors(self, args: Sequence[object]) -> None:
        limit = self._context.max_storage_bytes
        for arg in args:
            if isinstance(arg, DeviceTensor) and _span(arg) > limit:
                raise MissingFeature(
                    f"{arg.allocation.name} spans {_span(arg):,} bytes; the device's storage "
                    f"blocks hold at most {limit:,}, and those of desktop GPUs about 2 GiB"
                )

    def _range(self, tensor: DeviceTensor) -> tuple[View, int]:
        """From the first element to the last canary, where a stray write is kept as evidence."""
        view = View.of(tensor)
        return view, min(view.allocation.memory.size - view.offset, self._context.max_storage_bytes)

    def _dispatch(self, dispatch: _Dispatch) -> None:
        if not all(dispatch.groups):
            return
        gl.glUseProgram(dispatch.shader.program)
        for step in dispatch.steps:
            step()
        with self.copies.for_launch([view for view, _ in dispatch.ranges.values()]) as buffers:
            for binding, (view, size) in dispatch.ranges.items():
                buffers[view].bind(gl.GL_SHADER_STORAGE_BUFFER, binding, view.offset, size)
            gl.glDispatchCompute(*dispatch.groups)
            gl.glMemoryBarrier(_BARRIERS)
            raise_gl_error()
        if dispatch.shader.probe_binding is not None:
            self._raise_findings(dispatch)

    def _raise_findings(self, dispatch: _Dispatch) -> None:
        capped, stray = self._findings.take()
        if capped and not self._cap_is_raised:  # then the stray index may be the cap's doing too
            raise MissingFeature(
                f"this build of llvmpipe stopped the shader's loops after {loop_cap.USUAL:,} "
                "passes, so it cannot tell a long loop from an endless one; a GPU can"
            )
        if stray:
            raise _fault_of(stray, dispatch)
        if capped:
            passes = f"{loop_cap.RAISED:,} passes"
            raise Fault(Outcome.TIMED_OUT, f"{dispatch.shader.name} still looped after {passes}")

    @cached_property
    def _cap_is_raised(self) -> bool:
        shader = self._shader(Program((Source(loop_cap.TRIAL),)), None)
        assert shader.probe_binding is not None
        gl.glUseProgram(shader.program)
        shader.setters[0](np.int32(2 * loop_cap.USUAL))
        self._findings.bind(shader.probe_binding)
        gl.glDispatchCompute(1, 1, 1)
        gl.glMemoryBarrier(_BARRIERS)
        capped, _ = self._findings.take()
        return not capped


def _three_axes(name: str, extents: tuple[int, ...], least: int) -> tuple[int, ...]:
    if not 1 <= len(extents) <= 3 or min(extents) < least:
        raise AdapterError(f"{name} is one to three extents of at least {least}, not {extents}")
    return (*extents, 1, 1)[:3]


def _span(tensor: DeviceTensor) -> int:
    """Bytes from the first element to the end of the last."""
    return byte_bounds(tensor.host)[1] - tensor.address if tensor.size else 0


class _Extent(NamedTuple):
    """Of an open array, in its own elements."""

    length: int
    reach: int
    """How many may be indexed: all that start within the tensor or its declared overread."""


def _extent(layout: BlockLayout | None, given: Storage) -> _Extent:
    if layout is None or not layout.stride:  # optimised away, so never really indexed
        return _Extent(0, np.iinfo(np.int32).max)
    if not isinstance(given, DeviceTensor):
        length = 0 if given is None else layout.length(layout.packed(given).size)
        return _Extent(length, length)
    allocation = given.allocation
    readable = allocation.address + allocation.end + allocation.overread - given.address
    return _Extent(
        layout.length(-(-_span(given) // WORD) * WORD), layout.length(readable + layout.stride - 1)
    )


def _fault_of(stray: Stray, dispatch: _Dispatch) -> Fault:
    block = dispatch.shader.open_arrays[stray.array]
    layout, given = dispatch.shader.layouts[block], dispatch.storage[block.binding]
    array = ".".join(filter(None, (block.instance, block.open_array)))
    access = f"{dispatch.shader.name} read or wrote {array}[{stray.at}]"
    if not (layout and layout.stride and isinstance(given, DeviceTensor)):
        return Fault(Outcome.OUT_OF_BOUNDS, f"{access}, outside what the adapter passes")
    address = given.address + layout.repeated[0].offset + stray.at * layout.stride
    if stray.at < 0 and address >= given.allocation.address + given.allocation.start:
        place = f"before the start of its view of {given.allocation.name}"
        if min(given.strides, default=0) < 0:
            place += "; to reach a reversed tensor, pass its `buffer` and `offset`"
        return Fault(Outcome.OUT_OF_BOUNDS, f"{access}, {place}")
    return OutOfBounds(attrs.evolve(given.allocation.breach(address), expression=access))

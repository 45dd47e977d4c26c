"""Builds a program into a compute shader."""

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from kernelproof.device_impl.backends.gles import features, probes
from kernelproof.device_impl.backends.gles.api import gl
from kernelproof.device_impl.backends.gles.block_layout import layout_of
from kernelproof.device_impl.backends.gles.context import Context
from kernelproof.device_impl.backends.gles.interface import Interface, Uniform, layout_value
from kernelproof.device_impl.backends.gles.source import Listing
from kernelproof.device_impl.runtime.faults import AdapterError, BuildError
from kernelproof.device_impl.runtime.launch import Program, source_name
from kernelproof.errors import MissingFeature, Unsupported

_LARGEST_GROUP = 2048  # of any device


class Shader:
    """A linked compute shader. `local` is its work group's size if the source leaves that open."""

    def __init__(self, program: Program, local: tuple[int, ...] | None, context: Context) -> None:
        self.name = Path(source_name(program.sources[-1])).name
        listing = Listing.of_program(program)
        expanded = listing.expanded(context.extensions)
        declared = [layout_value(str(expanded), f"local_size_{axis}") for axis in "xyz"]
        if any(declared):
            _check_local([size or 1 for size in declared], context)
        elif local:
            if math.prod(local) > max(_LARGEST_GROUP, context.max_local_invocations):
                raise AdapterError(f"no device takes a work group of local={local}")
            _check_local(local, context)
            sizes = (f"local_size_{axis} = {n}" for axis, n in zip("xyz", local, strict=True))
            declaration = f"layout({', '.join(sizes)}) in;"
            listing.declare(declaration)
            expanded.declare(declaration)
        if "##" in str(listing):  # not in the language, so Mesa refuses it, but vendors take it
            listing = expanded
        try:
            gl.glDeleteShader(_compiled(listing, self.name))  # as it is, for the user's own log
        except BuildError:
            _check_features(expanded, context, self.name)
            raise

        self.interface = Interface(str(expanded))
        blocks = list(chain.from_iterable(self.interface.storage.values()))
        self.open_arrays = [block for block in blocks if block.open_array]
        self.probe_binding = None
        if not context.is_gpu and len(blocks) < context.max_storage_blocks:
            self.probe_binding = next(n for n in count() if n not in self.interface.storage)
        rewritten = probes.rewritten(expanded, self.open_arrays, self.probe_binding)
        try:
            self.program = _linked(rewritten or listing, self.name)
        except BuildError as failure:
            _linked(listing, self.name)  # raises if the fault is the shader's own
            raise Unsupported(f"cannot add the bounds checks to {self.name}: {failure}") from None

        group = (ctypes.c_int * 3)()
        gl.glGetProgramiv(self.program, gl.GL_COMPUTE_WORK_GROUP_SIZE, group)
        self.local: tuple[int, ...] = tuple(group)
        self.setters = [self._setter(uniform) for uniform in self.interface.uniforms]
        self.extents_location = self._location(probes.EXTENTS)
        self.layouts = {block: layout_of(self.program, block, storage=True) for block in blocks}
        for binding, block in enumerate(self.interface.uniform_blocks):
            layout = self.layouts[block] = layout_of(self.program, block, storage=False)
            if layout:
                gl.glUniformBlockBinding(self.program, layout.index, binding)

    def _location(self, name: str) -> int:
        """-1, which setters ignore, for a uniform that has been optimised away."""
        return int(gl.glGetUniformLocation(self.program, name.encode()))

    def _setter(self, uniform: Uniform) -> Callable[[Any], None]:
        transposed = [False] if "Matrix" in uniform.setter else []
        location = self._location(uniform.parameter.name)
        setter = partial(getattr(gl, uniform.setter), location, uniform.count, *transposed)
        return lambda value: setter(np.atleast_1d(value))


def _check_local(local: Sequence[int], context: Context) -> None:
    too_long = any(size > limit for size, limit in zip(local, context.max_local, strict=True))
    if too_long or math.prod(local) > context.max_local_invocations:
        message = (
            f"a work group of {tuple(local)} is beyond the device's limits of {context.max_local} "
            f"and {context.max_local_invocations} invocations in all"
        )
        if math.prod(local) > _LARGEST_GROUP:
            raise Unsupported(message)
        raise MissingFeature(
            f"{message}; desktop GPUs take 1,024, and some up to {_LARGEST_GROUP:,}"
        )


def _check_features(expanded: Listing, context: Context, name: str) -> None:
    """Raise `MissingFeature` if that is why a shader does not compile."""
    if missing := features.missing(str(expanded), context):
        try:
            _compiled(expanded.replaced(features.in_plain_glsl(str(expanded), context)), name)
        except BuildError as failure:
            if features.SYNTAX_ERROR.search(str(failure)):
                raise
        raise MissingFeature(f"{name} needs {missing}")


def _compiled(listing: Listing, name: str) -> int:
    shader: int = gl.glCreateShader(gl.GL_COMPUTE_SHADER)
    gl.glShaderSource(shader, [str(listing).encode()])
    gl.glCompileShader(shader)
    if not gl.glGetShaderiv(shader, gl.GL_COMPILE_STATUS):
        raise _failure(listing, name, gl.glGetShaderInfoLog(shader))
    return shader


def _linked(listing: Listing, name: str) -> int:
    program: int = gl.glCreateProgram()
    gl.glAttachShader(program, _compiled(listing, name))
    gl.glLinkProgram(program)
    if not gl.glGetProgramiv(program, gl.GL_LINK_STATUS):
        raise _failure(listing, name, gl.glGetProgramInfoLog(program))
    return program


def _failure(listing: Listing, name: str, log: bytes) -> Exception:
    """The log with the user's places, or after the shader's name if it gives no line."""
    text = log.decode(errors="replace")
    located = listing.located(text)
    message = f"{name}: {text}" if located == text else located
    if features.only_past_limits(text):
        return MissingFeature(f"{message.strip()}; desktop GPUs have the highest limits")
    return BuildError(message)

"""Builds programs, once each, and reads the signatures of their kernels."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import IO, Any

import attrs
import numpy as np

from kernelproof.device_impl.backends.opencl.features import Features
from kernelproof.device_impl.backends.opencl.loader import cl, is_pocl
from kernelproof.device_impl.backends.opencl.pocl_cache import pocl_cache
from kernelproof.device_impl.backends.opencl.sources import Sources
from kernelproof.device_impl.runtime.arguments import Parameter
from kernelproof.device_impl.runtime.device import Struct
from kernelproof.device_impl.runtime.faults import AdapterError, BuildError
from kernelproof.device_impl.runtime.launch import Program, Source
from kernelproof.device_impl.runtime.processes import memory_file
from kernelproof.device_impl.toolchain.remembering import remembered
from kernelproof.dtypes import Array
from kernelproof.errors import MissingFeature, Unsupported, unknown

# fmt: off
_SCALARS = {
    "char": "i1",  "short": "i2",  "int": "i4",   "long": "i8",
    "uchar": "u1", "ushort": "u2", "uint": "u4",  "ulong": "u8",
                   "half": "f2",   "float": "f4", "double": "f8",
}
# fmt: on
_NUMERIC_TYPE = re.compile(rf"({'|'.join(_SCALARS)})(2|3|4|8|16)?")

# -1 / 2 is -0.5 in a float type, 0 in a signed one and the largest half in an unsigned one.
_TYPE_PROBE = """
__kernel void kernelproof_probe(__global {0} *value, __global int *size) {{
    *value = ({0})(-1) / ({0})(2);
    size[0] = sizeof({0});
    size[1] = vec_step({0});
}}
"""
_STRUCT_PROBE = """
#pragma clang diagnostic ignored "-Weverything"
__constant {0} kernelproof_structs[2] = {{{{{1}}}, {{{2}}}}};
__kernel void kernelproof_probe(__global uchar *bytes, __global int *size) {{
    *size = sizeof({0});
    for (size_t i = get_global_id(0); i < 2 * sizeof({0}) && i < {3}; i += get_global_size(0))
        bytes[i] = ((__constant uchar *)kernelproof_structs)[i];
}}
"""
_PROBED_BYTES = 1 << 17


@attrs.define
class BuiltKernel:
    """One kernel of a built program."""

    name: str
    program: Program
    handle: cl.Kernel
    parameters: list[Parameter]
    required_local: tuple[int, ...] | None
    largest_group: int
    local_bytes: int
    """The local memory that it declares itself."""
    constant_pointers: list[int]
    unresolved: list[int]
    """The values whose type has a name of the program's own, and has not been probed."""


class Programs:
    def __init__(self, queue: cl.CommandQueue, features: Features) -> None:
        self._features = features
        self._queue = queue
        self._device = queue.device

    def resolve_typedefs(self, kernel: BuiltKernel, args: Sequence[Any]) -> None:
        """Ask the compiler what a typedef stands for, unless the argument is bytes already."""
        for index in [i for i in kernel.unresolved if i < len(args)]:
            if not isinstance(args[index], np.ndarray | np.void | Struct):
                kernel.parameters[index] = self._probed(kernel.program, kernel.parameters[index])
                kernel.unresolved.remove(index)

    @remembered
    def _program(self, program: Program) -> cl.Program:
        sources = Sources(program)
        built, log = self._compiled(sources)
        if built is not None:
            return built
        missing = self._missing_feature(program, sources, log)
        if not missing and re.search(r"#\s*error", str(sources)):
            missing = self._guarding_feature(program, sources)
        raise MissingFeature(f"the program needs {missing}") if missing else BuildError(log)

    def _compiled(self, sources: Sources, prelude: str = "") -> tuple[cl.Program | None, str]:
        """The built program, or the log of its failure."""
        self._queue.finish()  # a compiler may swap the signal handlers under a running kernel
        on_pocl = is_pocl(self._device)
        with sources.compiler_input(prelude, on_pocl) as given:
            built = cl.Program(self._queue.context, given.text)
            cached = pocl_cache().building(given.key) if on_pocl else nullcontext()
            try:
                with cached, _captured_stderr():
                    built.build(given.options)
            except cl.Error as error:
                log = str(built.get_build_info(self._device, cl.program_build_info.LOG))
                return None, _readable(given.located(log)) or str(error)
        return built, ""

    def _missing_feature(
        self, program: Program, sources: Sources, log: str, prelude: str = ""
    ) -> str | None:
        return self._features.missing(
            log, program.options, lambda stand_ins: self._compiled(sources, prelude + stand_ins)[1]
        )

    def _guarding_feature(self, program: Program, sources: Sources, entry: str = "") -> str | None:
        """A missing extension, if #if leaves out the kernel or leads to #error for want of it."""
        if not (tested := dict(self._features.tested_for(str(sources)))):
            return None
        prelude = "".join(f"#define {macro} 1\n" for macro in tested)
        built, log = self._compiled(sources, prelude)
        if built is not None:
            return next(iter(tested.values())) if not entry or entry in _names(built) else None
        if entry and not re.search(rf"\b{re.escape(entry)}\b", str(sources)):
            return None
        return self._missing_feature(program, sources, log, prelude)

    @remembered
    def kernel(self, program: Program, name: str) -> BuiltKernel:
        built = self._program(program)
        names = _names(built)
        if name not in names:
            if missing := self._guarding_feature(program, Sources(program), name):
                raise MissingFeature(f"{name} needs {missing}")
            raise AdapterError(
                unknown("kernel", name, names) if names else "the source defines no __kernel"
            )
        with _captured_stderr() as printed:
            try:
                kernel = cl.Kernel(built, names[name])
            except cl.LogicError as error:  # only now does Oclgrind look for undefined functions
                printed.seek(0)
                log = printed.read().decode(errors="replace") or str(error)
                if feature := self._features.named_in(log):
                    raise MissingFeature(f"{name} needs {feature}") from None
                raise BuildError(log) from None
        parameters = [_parameter(kernel, index) for index in range(kernel.num_args)]
        info, about = cl.kernel_work_group_info, kernel.get_work_group_info
        required = tuple(about(info.COMPILE_WORK_GROUP_SIZE, self._device))
        return BuiltKernel(
            name,
            program,
            kernel,
            parameters,
            required_local=required if any(required) else None,
            largest_group=about(info.WORK_GROUP_SIZE, self._device),
            local_bytes=about(info.LOCAL_MEM_SIZE, self._device),
            constant_pointers=[
                i for i, p in enumerate(parameters) if p.type_name.startswith("__constant")
            ],
            unresolved=[
                i for i, p in enumerate(parameters) if p.kind == "value" and p.scalar is None
            ],
        )

    @remembered
    def struct_bytes(self, program: Program, parameter: Parameter, fields: int) -> Array | None:
        """Any struct that a parameter is or points to, twice: with all members -1, and -2."""
        type_name = re.sub(r"^__(global|constant) |\s*\*$", "", parameter.type_name)
        if type_name == "void" or _NUMERIC_TYPE.fullmatch(type_name):
            return None
        filled, size = np.zeros(_PROBED_BYTES, np.uint8), np.zeros(1, np.int32)
        members = (value * (fields + 1) for value in ("-1, ", "-2, "))
        probe = _STRUCT_PROBE.format(type_name, *members, _PROBED_BYTES)
        try:
            self._probe(program, probe, filled, size)
        except BuildError:
            return None
        return np.resize(filled, (2, size[0]))

    def _probed(self, program: Program, parameter: Parameter) -> Parameter:
        value, size = np.zeros(128, np.uint8), np.zeros(2, np.int32)
        try:
            self._probe(program, _TYPE_PROBE.format(parameter.type_name), value, size)
        except BuildError:  # it is a struct
            return parameter
        nbytes, lanes = size.tolist()
        bits = value.view(f"i{nbytes // lanes}")[0]
        kind = "f" if bits < 0 else "u" if bits else "i"
        return attrs.evolve(parameter, scalar=np.dtype(f"{kind}{nbytes // lanes}"), lanes=lanes)

    def _probe(self, program: Program, probe: str, *results: Array) -> None:
        """Add a kernel to the program, and let it fill the arrays."""
        built = self._program(attrs.evolve(program, sources=(*program.sources, Source(probe))))
        flags = cl.mem_flags.COPY_HOST_PTR
        buffers = [cl.Buffer(self._queue.context, flags, hostbuf=array) for array in results]
        cl.Kernel(built, "kernelproof_probe")(self._queue, (1,), (1,), *buffers)
        for array, buffer in zip(results, buffers, strict=True):
            cl.enqueue_copy(self._queue, array, buffer)


def _names(built: cl.Program) -> dict[str, str]:
    """PoCL prefixes a kernel that has the name of a built-in function, such as `normalize`."""
    return {name.removeprefix("_cl_"): name for name in built.kernel_names.split(";") if name}


@contextmanager
def _captured_stderr() -> Iterator[IO[bytes]]:
    """Clang counts its warnings there, which would pass for the kernel's own output."""
    stderr = os.dup(2)
    with memory_file() as captured:
        os.dup2(captured.fileno(), 2)
        try:
            yield captured
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def _parameter(kernel: cl.Kernel, index: int) -> Parameter:
    info, spaces = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
    name = str(kernel.get_arg_info(index, info.NAME))
    type_name = str(kernel.get_arg_info(index, info.TYPE_NAME)).replace("unsigned ", "u")
    space = kernel.get_arg_info(index, info.ADDRESS_QUALIFIER)
    if re.fullmatch(r"image[123]d\w*_t|sampler_t", type_name):
        raise Unsupported(f"'{type_name} {name}': images and samplers cannot be passed")
    if space == spaces.LOCAL:
        return Parameter(name, f"__local {type_name}", "local")
    if space == spaces.GLOBAL:
        return Parameter(name, f"__global {type_name}", "pointer")
    if space == spaces.CONSTANT:
        return Parameter(name, f"__constant {type_name}", "pointer")
    numeric = _NUMERIC_TYPE.fullmatch(type_name)
    if not numeric:
        return Parameter(name, type_name, "value")
    return Parameter(name, type_name, "value", np.dtype(_SCALARS[numeric[1]]), int(numeric[2] or 1))


def _readable(log: str) -> str:
    """The log without the lines that say our generated text included the user's file."""
    generated = re.compile(
        r"In file included from (<kernel>|input\.cl|defines|.*tempfile[^:]*):\d+:"
    )
    lines = [line for line in log.splitlines() if not generated.fullmatch(line)]
    return "\n".join(lines).strip()

"""Builds programs, once each, and reads the signatures of their kernels."""

import re
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from kernelproof.device_impl.backends.opencl.loader import cl
from kernelproof.device_impl.backends.opencl.sources import compiler_input, with_real_paths
from kernelproof.device_impl.runtime.arguments import Parameter
from kernelproof.device_impl.runtime.device import Struct
from kernelproof.device_impl.runtime.driver import AdapterError, BuildError
from kernelproof.device_impl.runtime.launch import Program, Source
from kernelproof.dtypes import Array
from kernelproof.errors import Unsupported, unknown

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
_SIZE_PROBE = "__kernel void kernelproof_probe(__global int *size) {{ *size = sizeof({0}); }}"


@attrs.define
class Entry:
    """One kernel of a built program."""

    name: str
    program: Program
    kernel: cl.Kernel
    parameters: list[Parameter]
    required_local: tuple[int, ...] | None
    largest_group: int
    local_bytes: int
    """The local memory that it declares itself."""
    constant_pointers: list[int]
    unresolved: list[int]
    """The values whose type has a name of the program's own, and has not been probed."""


class Programs:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self._device = queue.device
        self._built: dict[Program, cl.Program | str] = {}
        self._entries: dict[tuple[Program, str], Entry] = {}
        self._sizes: dict[tuple[Program, str], int] = {}

    def entry(self, program: Program, name: str) -> Entry:
        if (program, name) not in self._entries:
            self._entries[program, name] = self._read_entry(program, name)
        return self._entries[program, name]

    def resolve_typedefs(self, entry: Entry, args: Sequence[Any]) -> None:
        """Ask the compiler what a typedef stands for, unless the argument is bytes already."""
        for index in [i for i in entry.unresolved if i < len(args)]:
            if not isinstance(args[index], np.ndarray | np.void | Struct):
                entry.parameters[index] = self._probed(entry.program, entry.parameters[index])
                entry.unresolved.remove(index)

    def _program(self, program: Program) -> cl.Program:
        if program not in self._built:
            self._built[program] = self._build(program)
        built = self._built[program]
        if isinstance(built, str):
            raise BuildError(built)
        return built

    def _build(self, program: Program) -> cl.Program | str:
        """The built program, or the log of its failure."""
        self._queue.finish()  # a compiler may swap the signal handlers under a running kernel
        text, options = compiler_input(program)
        built = cl.Program(self._queue.context, text)
        try:
            built.build(options)
        except cl.Error as error:
            log = str(built.get_build_info(self._device, cl.program_build_info.LOG))
            return _readable(log) or str(error)
        return built

    def _read_entry(self, program: Program, name: str) -> Entry:
        built = self._program(program)
        # PoCL prefixes a kernel that has the name of a built-in function, such as `normalize`.
        names = {k.removeprefix("_cl_"): k for k in built.kernel_names.split(";") if k}
        if name not in names:
            raise AdapterError(
                unknown("kernel", name, names) if names else "the source defines no __kernel"
            )
        kernel = cl.Kernel(built, names[name])
        parameters = [_parameter(kernel, index) for index in range(kernel.num_args)]
        info, about = cl.kernel_work_group_info, kernel.get_work_group_info
        required = tuple(about(info.COMPILE_WORK_GROUP_SIZE, self._device))
        return Entry(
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

    def size_of(self, program: Program, type_name: str) -> int:
        if (program, type_name) not in self._sizes:
            size = np.zeros(1, np.int32)
            self._probe(program, _SIZE_PROBE.format(type_name), size)
            self._sizes[program, type_name] = int(size[0])
        return self._sizes[program, type_name]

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
    generated = re.compile(r"In file included from (<kernel>|input\.cl|.*tempfile[^:]*):\d+:")
    lines = [line for line in log.splitlines() if not generated.fullmatch(line)]
    return with_real_paths("\n".join(lines)).strip()

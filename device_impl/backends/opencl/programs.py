"""Builds programs, once each, and reads the signatures of their kernels."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from kernelproof.device_impl.backends.opencl.compiling import Compiled, captured_stderr, compiled
from kernelproof.device_impl.backends.opencl.features import Features
from kernelproof.device_impl.backends.opencl.loader import cl, driver_name
from kernelproof.device_impl.backends.opencl.signatures import NUMERIC_TYPE, Declared, signature_of
from kernelproof.device_impl.backends.opencl.sources import Sources
from kernelproof.device_impl.runtime.arguments import Parameter
from kernelproof.device_impl.runtime.device import Struct
from kernelproof.device_impl.runtime.faults import AdapterError, BuildError
from kernelproof.device_impl.runtime.launch import Program, Source
from kernelproof.device_impl.toolchain.cache import cache_folder, published
from kernelproof.device_impl.toolchain.inputs import digest_of
from kernelproof.device_impl.toolchain.remembering import remembered
from kernelproof.dtypes import Array
from kernelproof.errors import MissingFeature, unknown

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
_RULES = digest_of(Path(__file__).with_name("features.py"))  # another release may judge otherwise


@attrs.define
class BuiltKernel:
    """One kernel of a built program."""

    name: str
    program: Program
    handle: cl.Kernel
    signature: list[Declared]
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
    def _program(self, program: Program) -> Compiled:
        sources = Sources(program)
        note = self._note_of_a_lack(sources)
        with suppress(OSError, UnicodeError):
            if note and (message := note.read_text()):
                raise MissingFeature(message)
        built, log = self._compiled(sources)
        if built is not None:
            return built
        missing = self._missing_feature(program, sources, log)
        if not missing and re.search(r"#\s*error", str(sources)):
            missing = self._guarding_feature(program, sources)
        if not missing:
            raise BuildError(log)
        message = f"the program needs {missing}"
        if note:
            with suppress(OSError), published(note) as draft:
                draft.write_text(message)
        raise MissingFeature(message)

    def _note_of_a_lack(self, sources: Sources) -> Path | None:
        """Where the cache says what the device lacks for a program; finding out takes builds."""
        device, key = self._device, sources.key()
        facts = [key, device.name, driver_name(device), device.extensions, _RULES]
        name = hashlib.sha256(repr(facts).encode()).hexdigest()
        return cache_folder("opencl-lacks") / name if key else None

    def _compiled(self, sources: Sources, prelude: str = "") -> tuple[Compiled | None, str]:
        """The built program, or the log of its failure."""
        try:
            return compiled(self._queue, sources, prelude), ""
        except BuildError as error:
            return None, str(error)

    def _missing_feature(
        self, program: Program, sources: Sources, log: str, prelude: str = ""
    ) -> str | None:
        return self._features.missing(
            log,
            str(sources),
            program.options,
            lambda stand_ins: self._compiled(sources, prelude + stand_ins)[1],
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
        with captured_stderr() as printed:
            try:
                kernel = cl.Kernel(built.handle, names[name])
            except cl.LogicError as error:  # only now does Oclgrind look for undefined functions
                printed.seek(0)
                log = printed.read().decode(errors="replace") or str(error)
                if feature := self._features.named_in(log):
                    raise MissingFeature(f"{name} needs {feature}") from None
                raise BuildError(log) from None
        signature = built.signatures.get(names[name]) or signature_of(kernel)
        parameters = [declared.parameter() for declared in signature]
        info, about = cl.kernel_work_group_info, kernel.get_work_group_info
        required = tuple(about(info.COMPILE_WORK_GROUP_SIZE, self._device))
        return BuiltKernel(
            name,
            program,
            kernel,
            signature,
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
        if type_name == "void" or NUMERIC_TYPE.fullmatch(type_name):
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
        cl.Kernel(built.handle, "kernelproof_probe")(self._queue, (1,), (1,), *buffers)
        for array, buffer in zip(results, buffers, strict=True):
            cl.enqueue_copy(self._queue, array, buffer)


def _names(built: Compiled) -> dict[str, str]:
    """PoCL prefixes a kernel that has the name of a built-in function, such as `normalize`."""
    names = built.handle.kernel_names.split(";")
    return {name.removeprefix("_cl_"): name for name in names if name}

"""Calls the driver's compiler, through the cache that suits the driver."""

import os
import pickle
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

from kernelproof.device_impl.backends.opencl import intel
from kernelproof.device_impl.backends.opencl.loader import cl, driver_name, is_pocl
from kernelproof.device_impl.backends.opencl.pocl_cache import pocl_cache
from kernelproof.device_impl.backends.opencl.signatures import Declared, signature_of
from kernelproof.device_impl.backends.opencl.sources import CompilerInput, Sources
from kernelproof.device_impl.runtime.faults import BuildError
from kernelproof.device_impl.runtime.processes import memory_file
from kernelproof.device_impl.runtime.progress import awaiting_launches
from kernelproof.device_impl.toolchain.cache import cached


class Compiled(NamedTuple):
    handle: cl.Program
    signatures: Mapping[str, list[Declared]] = {}
    """By kernel, where the program comes from a binary, which does not hold them."""


def compiled(queue: cl.CommandQueue, sources: Sources, prelude: str = "") -> Compiled:
    """Raises `BuildError`."""
    with awaiting_launches():
        queue.finish()  # a compiler may swap the signal handlers under a running kernel
    device = queue.device
    with sources.compiler_input(prelude, is_pocl(device)) as given:
        if is_pocl(device):
            with pocl_cache().building(given.key):
                return Compiled(_from_source(queue, given))
        # The drivers of GPUs keep caches of their own.
        if given.key and intel.is_cpu_runtime(device):
            return _from_cached_binary(queue, given)
        return Compiled(_from_source(queue, given))


def _from_source(queue: cl.CommandQueue, given: CompilerInput) -> cl.Program:
    program = cl.Program(queue.context, given.text)
    try:
        with captured_stderr():
            program.build(given.options)
    except cl.Error as error:
        log = str(program.get_build_info(queue.device, cl.program_build_info.LOG))
        raise BuildError(_readable(given.located(log)) or str(error)) from None
    return program


def _from_cached_binary(queue: cl.CommandQueue, given: CompilerInput) -> Compiled:
    def build(file: Path, _inputs: object) -> None:
        program = _from_source(queue, given)
        signatures = {k.function_name: signature_of(k) for k in program.all_kernels()}
        file.write_bytes(pickle.dumps((program.binaries[0], signatures)))

    settings = sorted(item for item in os.environ.items() if item[0].startswith("CL_CONFIG_"))
    key = given.key, driver_name(queue.device), _processor_flags(), settings
    binary, signatures = pickle.loads(cached("opencl", key, ".pickle", build).read_bytes())
    program = cl.Program(queue.context, [queue.device], [binary])
    return Compiled(program.build(given.options), signatures)


@cache
def _processor_flags() -> list[str]:
    """A binary is for one kind of processor, and machines may share a cache."""
    return re.findall(r"^flags.*", Path("/proc/cpuinfo").read_text(), re.M)[:1]


@contextmanager
def captured_stderr() -> Iterator[IO[bytes]]:
    """Clang counts its warnings there, which would pass for the kernel's own output."""
    stderr = os.dup(2)
    with memory_file() as captured:
        os.dup2(captured.fileno(), 2)
        try:
            yield captured
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def _readable(log: str) -> str:
    """Without the lines about our generated text, and the hundreds that list overloads."""
    log = re.sub(r"^.*note: candidate function.*\n(.*\n *\^~*$\n?)?", "", log, flags=re.M)
    generated = re.compile(
        r"In file included from (<kernel>|input\.cl|defines|.*tempfile[^:]*):\d+:"
    )
    lines = [line for line in log.splitlines() if not generated.fullmatch(line)]
    return "\n".join(lines).strip()

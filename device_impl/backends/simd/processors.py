"""Chooses what runs a library: the host, unicorn or qemu."""

from contextlib import suppress
from typing import TypeAlias

from kernelproof.device_impl.backends.simd.emulator import Emulator
from kernelproof.device_impl.backends.simd.features import needs_qemu
from kernelproof.device_impl.backends.simd.guest import Guest
from kernelproof.device_impl.backends.simd.host import Host
from kernelproof.device_impl.backends.simd.levels import Level
from kernelproof.device_impl.backends.simd.library import Library
from kernelproof.device_impl.backends.simd.qemu import Qemu
from kernelproof.device_impl.backends.simd.qemu_command import QemuMissing
from kernelproof.device_impl.toolchain.compiler import Compiler

Processor: TypeAlias = Host | Guest


class Processors:
    """A device has one, except that emulated NEON has qemu too for what unicorn lacks.

    Unicorn comes first, since it checks every access and qemu does not.
    """

    def __init__(self, level: Level, compiler: Compiler) -> None:
        self._level, self._compiler = level, compiler
        self.tools: list[str] = []
        """What a report should name beside the compiler."""
        self._started: list[Processor]
        if not level.emulated:
            self._started = [Host(compiler)]
        elif level.vector_bits:
            self._started = [qemu := Qemu(level, compiler)]
            self.tools.append(qemu.title)
        else:
            self._started = [Emulator()]

    def of(self, library: Library) -> Processor:
        first = self._started[0]
        if not (isinstance(first, Emulator) and needs_qemu(library)):
            return first
        if len(self._started) == 1:
            with suppress(QemuMissing):  # unicorn then runs the cases that it can
                self._started.append(Qemu(self._level, self._compiler))
        return self._started[-1]

    def check_only_pages(self) -> None:
        """Have unicorn catch no more than guard pages do, which is all that the others catch."""
        if isinstance(first := self._started[0], Emulator):
            first.check_only_pages()

    def undefined_names(self) -> set[str]:
        return {name for processor in self._started for name in processor.undefined.names}

    def release(self) -> None:
        for processor in self._started:
            processor.release()

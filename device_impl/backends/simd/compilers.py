"""The names that mutation testing imports from here."""

from kernelproof.device_impl.toolchain.compilers import CPP_SUFFIXES, Compiler, Zig, compiler_for

__all__ = ["CPP_SUFFIXES", "Compiler", "Zig", "compiler_for"]

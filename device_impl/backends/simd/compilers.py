"""The names that mutation testing imports from here."""

from kernelproof.device_impl.toolchain.compiler import CPP_SUFFIXES, Compiler
from kernelproof.device_impl.toolchain.compilers import compiler_for
from kernelproof.device_impl.toolchain.zig import Zig

__all__ = ["CPP_SUFFIXES", "Compiler", "Zig", "compiler_for"]

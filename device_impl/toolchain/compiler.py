"""What zig's clang and the compiler that CC names have in common."""

import errno
import os
import shutil
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kernelproof.device_impl.runtime.faults import BuildError
from kernelproof.device_impl.runtime.launch import Source
from kernelproof.device_impl.toolchain import Target
from kernelproof.device_impl.toolchain.cache import FULL_DISK, unusable
from kernelproof.device_impl.toolchain.inputs import Inputs
from kernelproof.device_impl.toolchain.tracing import run_traced
from kernelproof.errors import MissingCompiler

CPP_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")
# Debug information gives the signatures, and sections tell which function uses which symbol.
# A program's own options come later and so prevail.
_DEFAULTS = (
    *("-O2", "-g", "-fPIC", "-ffp-contract=off", "-fno-stack-protector"),
    *("-ffunction-sections", "-fdata-sections"),
)
CLANG_OPTIONS = ("-fstandalone-debug",)  # or a class with a constructor may be left undescribed
_PROCESSOR_OPTIONS = ("-march=", "-mcpu=")
_LEAST_ROOM = 1 << 20  # a tool that fails on a disk this full has failed for that reason


class Compiler(ABC):
    """Each method works in a folder of its own and raises `BuildError` with the tool's log.

    What the tools look at is noted in `inputs`.
    """

    def __init__(self, target: Target, command: Sequence[str]) -> None:
        self.target, self.command = target, command
        try:
            self._greeting = self._greet()
        except BuildError as error:
            raise MissingCompiler(f"{self._title} does not run: {error}") from None

    @property
    def key(self) -> object:
        """All that a build depends on, apart from files and its own options."""
        return self.command, self._greeting, self.target, sorted(self._variables().items())

    @property
    @abstractmethod
    def version(self) -> str: ...

    def compile(
        self, folder: Path, source: Path, options: Sequence[str], inputs: Inputs | None = None
    ) -> None:
        level = self.target.options
        if any(option.startswith(self._overriding) for option in options):
            level = tuple(option for option in level if not option.startswith(_PROCESSOR_OPTIONS))
        try:
            self._compile(folder, source, [*_DEFAULTS, *level, *options], inputs)
            _require_output(folder, options)
        except BuildError:
            self._require_working(folder, source.suffix)
            raise

    def link(
        self,
        folder: Path,
        files: Sequence[Path],
        options: Sequence[str],
        inputs: Inputs | None = None,
    ) -> None:
        # A library's own definitions and folders come before those of the process.
        own_first = "-Wl,-Bsymbolic,--no-as-needed,--disable-new-dtags"
        try:
            self._link(folder, files, ["-shared", own_first], options, inputs)
            _require_output(folder, options)
        except BuildError:
            self._require_working(folder, ".c")
            raise

    @property
    def _overriding(self) -> tuple[str, ...]:
        """On Arm, the level's -march would prevail over a later -mcpu."""
        return _PROCESSOR_OPTIONS if self.target.machine == "aarch64" else ("-march=",)

    @property
    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _greet(self) -> str:
        """What it says of its version."""

    @abstractmethod
    def _variables(self) -> dict[str, str]: ...

    @abstractmethod
    def _compile(
        self, folder: Path, source: Path, options: Sequence[str], inputs: Inputs | None
    ) -> None: ...

    @abstractmethod
    def _link(
        self,
        folder: Path,
        files: Sequence[Path],
        first: Sequence[str],
        options: Sequence[str],
        inputs: Inputs | None,
    ) -> None: ...

    def _require_working(self, folder: Path, suffix: str) -> None:
        """A compiler that cannot build an empty file is at fault, and not the kernel."""
        empty = folder / f"empty{'.cpp' if suffix in CPP_SUFFIXES else '.c'}"
        empty.write_text("typedef int nothing;\n")
        try:
            self._compile(folder, empty, [*_DEFAULTS, *self.target.options, "-oempty.o"], None)
            self._link(folder, [folder / "empty.o"], ["-shared"], ["-oempty.so"], None)
            _require_output(folder, ["-oempty.so"])
        except BuildError as error:
            raise MissingCompiler(f"{self._title} cannot build {empty.name}: {error}") from None

    def _run(self, folder: Path, arguments: Sequence[object], inputs: Inputs | None = None) -> str:
        command = [*self.command, *map(str, arguments)]
        # Other caches would hide what is read.
        own = ("TMPDIR", "ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR")
        variables = self._variables() | dict.fromkeys(own, str(folder)) | {"CCACHE_DISABLE": "1"}
        run = partial(run_traced, inputs=inputs) if inputs else subprocess.run
        try:
            done = run(
                command,
                cwd=folder,
                env=variables | {"LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            )
        except OSError as error:
            raise MissingCompiler(f"{self._title} does not run: {error}") from None
        if done.returncode:
            ending = signal.strsignal(-done.returncode) if done.returncode < 0 else done.returncode
            log = done.stdout or f"{command[0]} ended with: {ending}"
            _require_room(folder, log)
            raise BuildError(log)
        return str(done.stdout)


class Unit(NamedTuple):
    """Sources that are preprocessed together, and how."""

    compiler: Compiler
    sources: Sequence[Path | Source]
    options: Sequence[str]
    is_cpp: bool = False


def _require_output(folder: Path, options: Sequence[str]) -> None:
    output = next(option for option in reversed(options) if option.startswith("-o"))
    if not (folder / output.removeprefix("-o")).is_file():
        raise BuildError("the compiler has ended without writing a file")


def _require_room(folder: Path, log: str) -> None:
    """Raises `CacheError` if a tool has failed for want of room."""
    if shutil.disk_usage(folder).free < _LEAST_ROOM:
        log += os.strerror(errno.ENOSPC)
    for cause in (*map(os.strerror, FULL_DISK), str(signal.strsignal(signal.SIGXFSZ))):
        if cause in log:
            raise unusable(folder.parent, cause)

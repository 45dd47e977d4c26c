"""What zig's clang and the compiler that CC names have in common."""

import errno
import json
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
from kernelproof.device_impl.runtime.processes import host_features, host_name
from kernelproof.device_impl.toolchain import Target
from kernelproof.device_impl.toolchain.cache import FULL_DISK, cached, unusable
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
# A library's own definitions and folders come before those of the process.
LINK_OPTIONS = ("-shared", "-Wl,-Bsymbolic,--no-as-needed,--disable-new-dtags")
_PROCESSOR_OPTIONS = ("-march=", "-mcpu=")
_LEAST_ROOM = 1 << 20  # a tool that fails on a disk this full has failed for that reason


class Compiler(ABC):
    """Each method works in a folder of its own and raises `BuildError` with the tool's log.

    What the tools look at is noted in `inputs`.
    """

    version: str

    def __init__(
        self, target: Target, command: Sequence[str], title: str, variables: dict[str, str]
    ) -> None:
        """Messages call it `title`. The tools get no environment variables but `variables`."""
        self.target, self.command = target, command
        self._title, self._variables = title, variables
        try:
            self._version_text = self._ask_version()
        except BuildError as error:
            raise MissingCompiler(f"{title} does not run: {error}") from None
        host = host_name(), sorted(host_features())  # for -march=native
        self.key = command, self._version_text, target, sorted(variables.items()), host
        """All that a build depends on, apart from files and its own options."""

    def compile(
        self, folder: Path, source: Path, options: Sequence[str], inputs: Inputs | None = None
    ) -> None:
        level, fallback = self.target.options, self.target.fallback_options
        others = [option for option in level if not option.startswith(_PROCESSOR_OPTIONS)]
        # Except on x86, the target's -march would prevail over a later -mcpu.
        overriding = "-march=" if self.target.machine == "x86_64" else _PROCESSOR_OPTIONS
        if any(option.startswith(overriding) for option in options):
            level, fallback = tuple(others), ()
        try:
            try:
                self._compile(folder, source, [*_DEFAULTS, *level, *options], inputs)
            except BuildError:
                if not fallback:
                    raise
                self._compile(folder, source, [*_DEFAULTS, *others, *fallback, *options], inputs)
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
        try:
            self._link(folder, files, options, inputs)
            _require_output(folder, options)
        except BuildError:
            self._require_working(folder, ".c")
            raise

    def helper_library(self, source: Source, options: Sequence[str] = ()) -> Path:
        """Builds a source of our own, which includes no header but the system's."""

        def build(draft: Path, _inputs: Inputs) -> None:
            folder = draft.parent
            own = ("-g0", "-w", "-fvisibility=default", "-osource.o")
            self.compile(folder, written(source, folder), [*options, *own])
            self.link(folder, [folder / "source.o"], [f"-o{draft}"])

        # Mutation testing takes each .so in the cache for a kernel's code.
        return cached("runtime", (self.key, source, options), ".library", build)

    @abstractmethod
    def _ask_version(self) -> str: ...

    @abstractmethod
    def _compile(
        self, folder: Path, source: Path, options: Sequence[str], inputs: Inputs | None
    ) -> None: ...

    @abstractmethod
    def _link(
        self, folder: Path, files: Sequence[Path], options: Sequence[str], inputs: Inputs | None
    ) -> None: ...

    def _require_working(self, folder: Path, suffix: str) -> None:
        """A compiler that cannot build an empty file is at fault, and not the kernel."""
        empty = folder / f"empty{'.cpp' if suffix in CPP_SUFFIXES else '.c'}"
        empty.write_text("typedef int nothing;\n")
        try:
            self._compile(folder, empty, [*_DEFAULTS, *self.target.options, "-oempty.o"], None)
            self._link(folder, [folder / "empty.o"], ["-oempty.so"], None)
            _require_output(folder, ["-oempty.so"])
        except BuildError as error:
            raise MissingCompiler(f"{self._title} cannot build {empty.name}: {error}") from None

    def _run(self, folder: Path, arguments: Sequence[object], inputs: Inputs | None = None) -> str:
        command = [*self.command, *map(str, arguments)]
        # With a cache of its own, a tool could skip reading a file, which would then go unnoted.
        own = ("TMPDIR", "ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR")
        variables = self._variables | dict.fromkeys(own, str(folder)) | {"CCACHE_DISABLE": "1"}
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


def written(source: Source, folder: Path) -> Path:
    suffix = Path(source.name).suffix
    path = folder / f"source{suffix if suffix in (*CPP_SUFFIXES, '.S') else '.c'}"
    path.write_text(f"#line 1 {json.dumps(source.name, ensure_ascii=False)}\n{source.text}\n")
    return path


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

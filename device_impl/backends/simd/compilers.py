"""The compilers: zig's clang, or the one that CC names."""

import importlib.metadata
import importlib.util
import os
import platform
import re
import shlex
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from kernelproof.device_impl.backends.simd.levels import Level
from kernelproof.device_impl.runtime.driver import BuildError
from kernelproof.device_impl.toolchain.cache import cache_folder
from kernelproof.errors import Unavailable

CPP_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")
# Debug information gives the signatures. A program's own options come later and so prevail.
_DEFAULTS = ("-O2", "-g", "-fPIC", "-ffp-contract=off", "-fno-stack-protector")
_PRELOADED = ("-lm", "-lc", "-lpthread", "-ldl", "-lstdc++")
_LIBCXX_PARTS = {  # zig's sources, and the mangled names that call for each
    "libcxx/src/algorithm.cpp": "St3__16__sort",
    "libcxx/src/functional.cpp": "St3__1(13__hash_memory|17bad_function_call)",
    "libcxx/src/hash.cpp": "St3__112__next_prime",
    "libcxx/src/memory.cpp": "St3__1..__shared_",
    "libcxx/src/string.cpp": "St3__1(12basic_string|9to_string|pl)",
    "libcxx/src/verbose_abort.cpp": "libcpp_verbose_abort",
    "libcxxabi/src/stdlib_exception.cpp": "St3__1|bad_alloc|bad_array",
}


class Compiler(ABC):
    """Each method works in a folder of its own and raises `BuildError` with the tool's log."""

    version: str
    command: Sequence[str] = ()

    def __init__(self, level: Level) -> None:
        self.options = (*_DEFAULTS, *level.options)

    @abstractmethod
    def compile(self, folder: Path, source: Path, options: Sequence[str]) -> None: ...

    @abstractmethod
    def link(self, folder: Path, inputs: Sequence[Path], options: Sequence[str]) -> None: ...


class SystemCompiler(Compiler):
    def __init__(self, level: Level, command: str) -> None:
        super().__init__(level)
        try:
            self.command = shlex.split(command)
            self.version = _run([*self.command, "--version"], Path("/")).partition("\n")[0]
        except (OSError, ValueError, BuildError) as error:
            raise Unavailable(f"CC={command} does not run: {error}") from None

    def compile(self, folder: Path, source: Path, options: Sequence[str]) -> None:
        _run([*self.command, "-c", source, *self.options, *options], folder)

    def link(self, folder: Path, inputs: Sequence[Path], options: Sequence[str]) -> None:
        _run([*self.command, "-shared", "-Wl,-Bsymbolic", *inputs, *options], folder)


class Zig(Compiler):
    def __init__(self, level: Level) -> None:
        super().__init__(level)
        package = importlib.util.find_spec("ziglang")
        if package is None or package.origin is None:
            other = " or set CC" if level.machine == platform.machine() else ""
            raise Unavailable(f"there is no compiler for {level.title}: pip install ziglang{other}")
        self._zig = Path(package.origin).with_name("zig")
        self._target = f"--target={level.machine}-linux-gnu"
        self.version = f"zig {importlib.metadata.version('ziglang')}"

    def compile(self, folder: Path, source: Path, options: Sequence[str]) -> None:
        language = "c++" if source.suffix in CPP_SUFFIXES else "cc"
        as_clang = ("-UNDEBUG", "-fno-sanitize=undefined", "-fomit-frame-pointer")
        spelt = map(_in_zig_spelling, (*as_clang, *self.options, *options))
        self._run(folder, language, self._target, "-c", source, *spelt)

    def link(self, folder: Path, inputs: Sequence[Path], options: Sequence[str]) -> None:
        # Linking through zig's cc would first build its run-time libraries, for over a minute. The
        # process has them loaded already, all but libc++, of which kernels need little.
        called = " ".join(name for path in inputs if path.suffix == ".o" for name in _imports(path))
        objects = list(inputs)
        for part, names in _LIBCXX_PARTS.items():
            if re.search(names, called):
                source = self._zig.parent / "lib" / part
                objects.append(folder / f"{source.stem}.o")
                building = ("-std=c++23", "-D_LIBCPP_BUILDING_LIBRARY", "-g0", "-w")
                self.compile(folder, source, [*building, f"-I{source.parent}", f"-o{objects[-1]}"])
        linking = [o for o in options if o.startswith(("-l", "-L", "-o")) and o not in _PRELOADED]
        passed_on = [part for o in options if o.startswith("-Wl,") for part in o.split(",")[1:]]
        flags = ("-shared", "-Bsymbolic", "--eh-frame-hdr", *linking, *passed_on)
        self._run(folder, "ld.lld", *objects, *flags)

    def _run(self, folder: Path, *arguments: str | Path) -> None:
        shared = str(cache_folder("zig"))
        caches = {"ZIG_GLOBAL_CACHE_DIR": shared, "ZIG_LOCAL_CACHE_DIR": str(folder)}
        _run([self._zig, *arguments], folder, os.environ | caches)


def compiler_for(level: Level) -> Compiler:
    """CC stands for a compiler for the host, so code for another machine is left to zig."""
    command = os.environ.get("CC", "").strip()
    native = level.machine == platform.machine()
    return SystemCompiler(level, command) if command and native else Zig(level)


def _run(
    command: Sequence[str | Path], folder: Path, environment: dict[str, str] | None = None
) -> str:
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if done.returncode:
        raise BuildError(done.stdout or f"{command[0]} exited with {done.returncode}")
    return done.stdout


def _imports(path: Path) -> list[str]:
    with path.open("rb") as file:
        table: Any = ELFFile(file).get_section_by_name(".symtab")
        return [s.name for s in table.iter_symbols() if s["st_shndx"] == "SHN_UNDEF"]


def _in_zig_spelling(option: str) -> str:
    """zig reads a hyphen in a processor's name as a minus, and has no names like armv8.2-a."""
    flag, _, value = option.partition("=")
    if flag not in ("-march", "-mcpu"):
        return option
    name, *features = value.split("+")
    if version := re.fullmatch(r"arm(v[\d.]+)-a", name):
        name = f"generic+{version[1].replace('.', '_')}a"
    spellings = {"fp16": "fullfp16", "simd": "neon"}
    return "-mcpu=" + "+".join([name.replace("-", "_"), *(spellings.get(f, f) for f in features)])

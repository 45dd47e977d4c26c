"""The compiler that pip installs, with the parts of its run-time libraries that kernels need."""

import ctypes
import importlib.util
import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

from kernelproof.device_impl.runtime.faults import BuildError
from kernelproof.device_impl.toolchain import Target
from kernelproof.device_impl.toolchain.cache import cached, scratch_folder
from kernelproof.device_impl.toolchain.compiler import (
    CLANG_OPTIONS,
    CPP_SUFFIXES,
    LINK_OPTIONS,
    Compiler,
)
from kernelproof.device_impl.toolchain.elf import imports_of
from kernelproof.device_impl.toolchain.inputs import Inputs
from kernelproof.errors import MissingCompiler

_CLANGS_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
_PRELOADED = ("-lm", "-lc", "-lpthread", "-ldl", "-lrt", "-lstdc++", "-lc++", "-lgcc", "-lgcc_s")
_LIBCXX_PARTS = {  # zig's sources, and the mangled names that call for each
    "libcxx/src/algorithm.cpp": "St3__16__sort",
    "libcxx/src/functional.cpp": "St3__1(13__hash_memory|17bad_function_call)",
    "libcxx/src/hash.cpp": "St3__112__next_prime",
    "libcxx/src/memory.cpp": "St3__1..__shared_",
    "libcxx/src/string.cpp": "St3__1(12basic_string|9to_string|pl)",
    "libcxx/src/verbose_abort.cpp": "libcpp_verbose_abort",
    "libcxxabi/src/stdlib_exception.cpp": "St3__1|bad_alloc|bad_array",
}
_BF16_HELPERS = r"__(trunc[sd]fbf|extendbfsf)2"
_SME_HELPERS = r"__arm_\w+"
_FURTHER_FEATURES = r"__cpu_features2|__aarch64_cpu_features"
_STATIC_HELPERS = r"__(aarch64|atomic)_\w+"
_ARITHMETIC_HELPERS = r"__[a-z]+([sdt]i|[hsdtx][fc])\d?"  # such as __divti3 and __mulsc3


class Zig(Compiler):
    """The clang and the lld inside zig, which unlike `zig cc` take gcc's names of processors."""

    def __init__(self, target: Target) -> None:
        package = importlib.util.find_spec("ziglang")
        if package is None or package.origin is None:
            raise MissingCompiler(f"there is no compiler for {target.title}: pip install ziglang")
        self._home = Path(package.origin).parent
        self._triple = f"{target.machine}-linux-gnu"
        # Without a root of its own, clang would look for the system's headers and libraries.
        self._clang = ("clang", f"--target={self._triple}", "--sysroot=/nonexistent")
        program = str(self._home / "zig")
        variables = {name: os.environ[name] for name in _CLANGS_VARIABLES if name in os.environ}
        super().__init__(target, [program], f"the compiler {program}", variables)
        self.version = f"zig {self._version_text.strip()}"

    def _ask_version(self) -> str:
        def ask(draft: Path, inputs: Inputs) -> None:
            inputs.note(self.command[0])
            draft.write_text(self._run(draft.parent, ["version"]))

        return cached("runtime", self.command, ".txt", ask).read_text()  # each worker asks

    def _compile(
        self, folder: Path, source: Path, options: Sequence[str], inputs: Inputs | None
    ) -> None:
        headers = _headers(self, "c++" if source.suffix in CPP_SUFFIXES else "cc")
        own = (*CLANG_OPTIONS, "-gdwarf-4", "-Qunused-arguments", *headers)
        self._run(folder, [*self._clang, "-c", source, *own, *self._spelt(options)], inputs)

    def _link(
        self, folder: Path, files: Sequence[Path], options: Sequence[str], inputs: Inputs | None
    ) -> None:
        # Linking through `zig cc` would first build its run-time libraries, for over a minute. The
        # process has them loaded already, but for a few parts that are built when needed.
        asking = [*self._clang, "-###", "-nostdlib", f"--ld-path={self.command[0]}"]
        log = self._run(folder, [*asking, *LINK_OPTIONS, *files, *self._spelt(options)], inputs)
        arguments = [word for word in _last_command(log)[1:] if word not in _PRELOADED]
        output = folder / arguments[arguments.index("-o") + 1]
        parts = self._parts(imports_of(files))
        self._run(folder, ["ld.lld", *arguments, *parts], inputs)
        # What the members of archives need shows only now.
        if more := [part for part in self._parts(imports_of([output])) if part not in parts]:
            self._run(folder, ["ld.lld", *arguments, *parts, *more], inputs)

    def _spelt(self, options: Sequence[str]) -> list[str]:
        """On x86, gcc still takes -mcpu for -mtune, and clang does not."""
        is_x86 = self.target.machine == "x86_64"
        return [re.sub("^-mcpu=", "-mtune=", option) if is_x86 else option for option in options]

    def _parts(self, imports: Iterable[str]) -> list[Path]:
        """The objects of the run-time libraries that define some of these symbols."""
        names = "\n".join(imports)
        library = self._home / "lib"
        in_libcxx = ("-std=c++23", "-D_LIBCPP_BUILDING_LIBRARY")
        parts = [
            self._part(library / part, in_libcxx)
            for part, wanted in _LIBCXX_PARTS.items()
            if re.search(wanted, names)
        ]
        if re.search(f"^{_BF16_HELPERS}$", names, re.MULTILINE):
            parts.append(self._part(Path(__file__).with_name("bfloat16.c"), ()))
        if re.search(f"^{_SME_HELPERS}$", names, re.MULTILINE):
            parts.append(self._part(Path(__file__).with_name("sme.S"), ()))
        if re.search(_FURTHER_FEATURES, names):
            raise BuildError(
                "with zig, __builtin_cpu_supports and target_clones know only x86's features up to "
                "AVX-512 VBMI2; for others in native code, set CC=gcc"
            )
        if re.search("^__cpu_(model|indicator_init)$", names, re.MULTILINE):
            words = f"-DWORDS={','.join(map(str, _cpu_model()))}"
            parts.append(self._part(Path(__file__).with_name("cpu_model.c"), (words,)))
        # The host has the arithmetic helpers in libgcc_s.
        helpers = _STATIC_HELPERS + f"|{_ARITHMETIC_HELPERS}" * self.target.emulated
        if re.search(f"^(?!{_BF16_HELPERS})({helpers})$", names, re.MULTILINE):
            key = self.command, self.version, self._triple
            parts.append(cached("runtime", key, ".o", self._build_helpers))
        return parts

    def _part(self, source: Path, options: Sequence[str]) -> Path:
        def build(draft: Path, inputs: Inputs) -> None:
            own = [*options, "-g0", "-w", f"-I{source.parent}", f"-o{draft}"]
            inputs.note(source)
            self.compile(draft.parent, source, own)

        return cached("runtime", (self.key, source, options), ".o", build)

    def _build_helpers(self, draft: Path, _inputs: Inputs) -> None:
        source = self._home / "lib" / "compiler_rt.zig"
        options = ("-target", self._triple, "-OReleaseSmall", "-fPIC", "-fno-builtin")
        self._run(draft.parent, ["build-obj", source, *options, f"-femit-bin={draft}"])


@cache
def _headers(zig: Zig, language: str) -> list[str]:
    """The options with which `zig cc` or `zig c++` gives clang its C and C++ libraries."""
    with scratch_folder() as folder:
        empty = folder / ("empty.c" if language == "cc" else "empty.cpp")
        empty.touch()
        asking = [language, f"--target={zig._triple}", "-O2", "-###", "-c", empty, "-oempty.o"]
        pairs = list(pairwise(_last_command(zig._run(empty.parent, asking))))
    folders = [f"-idirafter{empty.parent / value}" for flag, value in pairs if flag == "-isystem"]
    macros = [f"-D{value}" for flag, value in pairs if flag == "-D" and value != "NDEBUG"]
    return ["-nostdinc", *map(os.path.normpath, folders), *macros]


def _cpu_model() -> list[int]:
    process = ctypes.CDLL(None)
    process.dlvsym.restype = ctypes.POINTER(ctypes.c_uint32 * 4)
    libgcc = ctypes.c_void_p(ctypes.CDLL("libgcc_s.so.1")._handle)
    return list(process.dlvsym(libgcc, b"__cpu_model", b"GCC_4.8.0").contents)


def _last_command(log: str) -> list[str]:
    """Of those that clang prints for -###, where it puts a backslash before $, " and itself."""
    commands = [line for line in log.splitlines() if line.startswith(' "')]
    if not commands or re.search(r"^\S+: error: ", log, re.MULTILINE):
        raise BuildError(log)
    words = re.findall(r'"((?:\\.|[^"\\])*)"', commands[-1])
    return [re.sub(r"\\(.)", r"\1", word) for word in words]

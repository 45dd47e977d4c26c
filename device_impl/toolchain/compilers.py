"""The C and C++ compilers: zig's clang, or the one that CC names."""

import errno
import importlib.util
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

from kernelproof.device_impl.runtime.driver import BuildError
from kernelproof.device_impl.toolchain import Target
from kernelproof.device_impl.toolchain.cache import FULL_DISK, cache_folder, cached
from kernelproof.device_impl.toolchain.elf import imports_of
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
_CLANG = ("-fstandalone-debug",)  # or a class with a constructor may be left undescribed
_GCC = ("-fno-gnu-unique",)  # or two builds of one source share the statics of inline functions
_PROCESSOR_OPTIONS = ("-march=", "-mcpu=")
_LEAST_ROOM = 1 << 20  # a tool that fails on a disk this full has failed for that reason
# A tool gets only the variables that are in the cache's key. These differ from run to run.
_PASSING_VARIABLES = re.compile(
    r"(KERNELPROOF|PYTEST|SSH|TERM|TMUX|VSCODE|GITHUB|XDG_SESSION|DBUS).*|.*_NUM_THREADS"
    r"|_|PWD|OLDPWD|SHLVL|COLUMNS|LINES|WINDOWID|PYTHONPATH"
)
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
_STATIC_HELPERS = r"__(cpu_\w+|aarch64_\w+|atomic_\w+)"
_ARITHMETIC_HELPERS = r"__[a-z]+([sdt]i|[hsdtx][fc])\d?"  # such as __divti3 and __mulsc3


class Compiler(ABC):
    """Each method works in a folder of its own and raises `BuildError` with the tool's log.

    What the tools look at is noted in `inputs`.
    """

    def __init__(self, target: Target, command: Sequence[str], asking: str) -> None:
        self.target, self.command = target, command
        try:
            self._greeting = self._run(Path("/"), [asking])
        except (BuildError, OSError) as error:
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
        empty.touch()
        try:
            self._compile(folder, empty, [*_DEFAULTS, *self.target.options, "-oempty.o"], None)
            self._link(folder, [folder / "empty.o"], ["-shared"], ["-oempty.so"], None)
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


class SystemCompiler(Compiler):
    def __init__(self, target: Target, command: str) -> None:
        self._given = command
        try:
            first, *rest = shlex.split(command)
        except ValueError as error:
            raise MissingCompiler(f"{self._title} does not run: {error}") from None
        if rest and Path(first).name == "sccache":  # its server would do the reading
            first, *rest = rest
        # The tools run in other folders, where a relative path would mean nothing.
        program = str(Path(first).absolute()) if "/" in first else first
        super().__init__(target, [program, *rest], "--version")
        is_gcc = "Free Software Foundation" in self._greeting
        self._own = _GCC if is_gcc else _CLANG if "clang" in self._greeting else ()

    @property
    def version(self) -> str:
        return self._greeting.partition("\n")[0]

    @property
    def _title(self) -> str:
        return f"CC={self._given}"

    def _variables(self) -> dict[str, str]:
        return {n: value for n, value in os.environ.items() if not _PASSING_VARIABLES.fullmatch(n)}

    def _compile(
        self, folder: Path, source: Path, options: Sequence[str], inputs: Inputs | None
    ) -> None:
        self._run(folder, ["-c", source, *self._own, *options], inputs)

    def _link(
        self,
        folder: Path,
        files: Sequence[Path],
        first: Sequence[str],
        options: Sequence[str],
        inputs: Inputs | None,
    ) -> None:
        self._run(folder, [*first, *files, *options], inputs)


class Zig(Compiler):
    """The clang and the lld inside zig, which unlike `zig cc` take gcc's names of processors."""

    def __init__(self, target: Target) -> None:
        package = importlib.util.find_spec("ziglang")
        if package is None or package.origin is None:
            other = " or set CC" if target.machine == platform.machine() else ""
            raise MissingCompiler(
                f"there is no compiler for {target.title}: pip install ziglang{other}"
            )
        self._home = Path(package.origin).parent
        self._triple = f"{target.machine}-linux-gnu"
        # Without a root of its own, clang would look for the system's headers and libraries.
        self._clang = ("clang", f"--target={self._triple}", "--sysroot=/nonexistent")
        super().__init__(target, [str(self._home / "zig")], "version")

    @property
    def version(self) -> str:
        return f"zig {self._greeting.strip()}"

    @property
    def _title(self) -> str:
        return f"the compiler {self.command[0]}"

    def _variables(self) -> dict[str, str]:
        return {name: os.environ[name] for name in _CLANGS_VARIABLES if name in os.environ}

    def _compile(
        self, folder: Path, source: Path, options: Sequence[str], inputs: Inputs | None
    ) -> None:
        headers = _headers(self, "c++" if source.suffix in CPP_SUFFIXES else "cc")
        own = (*_CLANG, "-gdwarf-4", "-Qunused-arguments", *headers)
        self._run(folder, [*self._clang, "-c", source, *own, *self._spelt(options)], inputs)

    def _link(
        self,
        folder: Path,
        files: Sequence[Path],
        first: Sequence[str],
        options: Sequence[str],
        inputs: Inputs | None,
    ) -> None:
        # Linking through `zig cc` would first build its run-time libraries, for over a minute. The
        # process has them loaded already, but for a few parts that are built when needed.
        asking = [*self._clang, "-###", "-nostdlib", f"--ld-path={self.command[0]}"]
        log = self._run(folder, [*asking, *first, *files, *self._spelt(options)], inputs)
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
        # The host has the arithmetic helpers in libgcc_s.
        native = self.target.machine == platform.machine()
        helpers = _STATIC_HELPERS if native else f"{_STATIC_HELPERS}|{_ARITHMETIC_HELPERS}"
        if re.search(f"^(?!{_BF16_HELPERS})({helpers})$", names, re.MULTILINE):
            key = self.command, self.version, self._triple
            parts.append(cached("runtime", key, ".o", self._build_helpers))
        return parts

    def _part(self, source: Path, options: Sequence[str]) -> Path:
        def build(draft: Path, inputs: Inputs) -> None:
            own = [*options, "-g0", "-w", f"-I{source.parent}", f"-o{draft}"]
            self.compile(draft.parent, source, own, inputs)

        return cached("runtime", (self.key, source), ".o", build)

    def _build_helpers(self, draft: Path, _inputs: Inputs) -> None:
        source = self._home / "lib" / "compiler_rt.zig"
        options = ("-target", self._triple, "-OReleaseSmall", "-fPIC", "-fno-builtin")
        self._run(draft.parent, ["build-obj", source, *options, f"-femit-bin={draft}"])


def compiler_for(target: Target) -> Compiler:
    """CC stands for a compiler for the host, so code for another machine is left to zig."""
    command = os.environ.get("CC", "").strip()
    native = target.machine == platform.machine()
    return SystemCompiler(target, command) if command and native else Zig(target)


@cache
def _headers(zig: Zig, language: str) -> list[str]:
    """The options with which `zig cc` or `zig c++` gives clang its C and C++ libraries."""
    with tempfile.TemporaryDirectory(dir=cache_folder("runtime")) as name:
        empty = Path(name, "empty.c" if language == "cc" else "empty.cpp")
        empty.touch()
        asking = [language, f"--target={zig._triple}", "-O2", "-###", "-c", empty, "-oempty.o"]
        pairs = list(pairwise(_last_command(zig._run(empty.parent, asking))))
    folders = [f"-idirafter{empty.parent / value}" for flag, value in pairs if flag == "-isystem"]
    macros = [f"-D{value}" for flag, value in pairs if flag == "-D" and value != "NDEBUG"]
    return ["-nostdinc", *map(os.path.normpath, folders), *macros]


def _last_command(log: str) -> list[str]:
    """Of those that clang prints for -###, where it puts a backslash before $, " and itself."""
    commands = [line for line in log.splitlines() if line.startswith(' "')]
    if not commands or re.search(r"^\S+: error: ", log, re.MULTILINE):
        raise BuildError(log)
    words = re.findall(r'"((?:\\.|[^"\\])*)"', commands[-1])
    return [re.sub(r"\\(.)", r"\1", word) for word in words]


def _require_room(folder: Path, log: str) -> None:
    """Raises `OSError` if a tool has failed for want of room, which the cache then reports."""
    for number in FULL_DISK:
        if os.strerror(number) in log:
            raise OSError(number, os.strerror(number))
    if str(signal.strsignal(signal.SIGXFSZ)) in log:
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
    if folder != Path("/") and shutil.disk_usage(folder).free < _LEAST_ROOM:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

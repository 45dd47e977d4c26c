"""Compiles one kernel of a program to machine code. It needs no GPU."""

import ctypes
import hashlib
import io
import json
import os
import re
import sys
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import attrs
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from kernelproof.device_impl.backends.cuda import headers, nvrtc
from kernelproof.device_impl.backends.cuda.host_code import (
    LAUNCH,
    blanked,
    device_words,
    host_declarations,
)
from kernelproof.device_impl.backends.cuda.signatures import parameters_in
from kernelproof.device_impl.runtime.arguments import Parameter
from kernelproof.device_impl.runtime.faults import AdapterError, BuildError
from kernelproof.device_impl.runtime.launch import Program, Source, source_text
from kernelproof.device_impl.toolchain.cache import cached, using_cache
from kernelproof.device_impl.toolchain.inputs import Inputs, digest_of
from kernelproof.device_impl.toolchain.tracing import run_traced
from kernelproof.errors import MissingCompiler

_ERROR = re.compile(r"^(.+)\((\d+)\): (?:catastrophic )?error\b.*", re.MULTILINE)
_NOT_FOUND = re.compile(r'cannot open source file "(.+)"')
_UNDEFINED = re.compile(r'identifier "(\w+)" is undefined')
_NAMES = "__nv_name_map"  # NVRTC's name for the place where it looks kernels up
_ARCHITECTURE = ("-arch", "--gpu-architecture")
_OF_NVCC = re.compile(r"-O\d|-g|--?expt-.*|--?extended-lambda")  # NVRTC refuses and needs none
_HAS_OWN_CACHE = (12, 9)
_RELEASE = sorted(map(digest_of, Path(__file__).parent.glob("*.py")))


@attrs.frozen(slots=False)
class Build:
    cubin: bytes
    symbol: str
    parameters: tuple[Parameter, ...]

    @cached_property
    def digest(self) -> str:
        """Of this kernel's code and data. A cubin also holds line numbers and other kernels."""
        sections = list(ELFFile(io.BytesIO(self.cubin)).iter_sections())
        kernels = [s.name.removeprefix(".text") for s in sections if s.name.startswith(".text.")]
        others = tuple(kernel for kernel in kernels if kernel != f".{self.symbol}")
        loaded = (s for s in sections if s["sh_flags"] & SH_FLAGS.SHF_ALLOC)
        own = (section.data() for section in loaded if not section.name.endswith(others))
        return hashlib.sha256(b"".join(own)).hexdigest()


@cache
def library() -> Path:
    """NVRTC's. Raises `MissingCompiler`."""
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        path = load_nvidia_dynamic_lib("nvrtc").abs_path
    except DynamicLibNotFoundError:
        raise MissingCompiler(f"needs NVRTC: {headers.INSTALL}") from None
    return Path(str(path))


def version() -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    ctypes.CDLL(str(library())).nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def built(program: Program, entry: str, architecture: str) -> Build:
    """`entry` is a kernel's name in C++, such as `ns::softmax<half, 256>`."""
    key = _RELEASE, library(), headers.nvidia_folders(), Path.cwd(), program, entry, architecture
    product = cached("cuda", key, ".kernel", partial(_build, program, entry, architecture))
    with using_cache(product.parent.parent):
        symbol, signature, cubin = product.read_bytes().split(b"\n", 2)
    return Build(cubin, symbol.decode(), parameters_in(signature))


def _build(program: Program, entry: str, architecture: str, draft: Path, inputs: Inputs) -> None:
    """Compiles again and again, for as long as the errors lie in host code."""
    unit = _Unit(program, draft.parent, inputs)
    names = [entry, f"kernelproof::signature<decltype(kernelproof::parameters({entry}))>"]
    while not (answer := unit.compile(names, architecture))["symbols"]:
        if not unit.leave_out_host_code(answer["log"]):
            raise _failure(entry, answer["log"], unit.left_out)
    draft.write_bytes("\n".join([*answer["symbols"], ""]).encode() + unit.output.read_bytes())


def _failure(entry: str, log: str, left_out: dict[str, str]) -> Exception:
    errors = list(_ERROR.finditer(log))
    if errors and all(error[1] == _NAMES for error in errors):
        return AdapterError(
            f"'{entry}' does not name one __global__ function of the program; a template needs "
            f"its arguments, as in 'softmax<float, 256>':{errors[0][0].partition('error:')[2]}"
        )
    for name in dict.fromkeys(_UNDEFINED.findall(log)):
        defining = re.compile(rf"[^{{(=]*\b{name}\s*[({{=;\[]")
        causes = (error for code, error in left_out.items() if defining.match(code))
        if cause := next(causes, None):
            log += f"\n{name} was left out as host code, since NVRTC cannot compile it: {cause}"
    return BuildError(log)


class _WithoutPython(Inputs):
    """Passes on what the compiler looks at, but not what the interpreter around it does."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        self._inputs = inputs
        self._begun = False

    def note(self, path: str | Path) -> None:
        self._begun |= str(path) == str(library())
        if self._begun:
            self._inputs.note(path)


class _Unit:
    """A program's sources as one translation unit."""

    def __init__(self, program: Program, folder: Path, inputs: Inputs) -> None:
        self._program, self._inputs = program, inputs
        self._stand_ins, self.output = folder / "include", folder / "cubin"
        self._files: dict[str, str] = {}
        """For each name in an #include, the file's name in the log."""
        self._texts: dict[str, str] = {}
        """What the compiler gets in place of a file."""
        self._roots = [self._add(source) for source in program.sources]
        for name, paths in headers.included(program).items():
            if not paths:
                headers.add_stand_in(self._stand_ins, name)
            elif len(paths) == 1:
                self._files[name] = str(*paths)
        self.left_out: dict[str, str] = {}
        """Each declaration that was left out, with the first error in it."""

    def compile(self, names: list[str], architecture: str) -> Any:
        program = self._program
        options = [option for option in program.options if not _OF_NVCC.fullmatch(option)]
        if not any(option.startswith(_ARCHITECTURE) for option in options):
            options.append(f"-arch={architecture}")
        if version() >= _HAS_OWN_CACHE:  # for which it would start the GPU's driver
            options.append("--no-cache")
        folders = [*program.includes, self._stand_ins, *headers.nvidia_folders()]
        request = {
            "library": str(library()),
            "source": "".join(f'#include "{file}"\n' for file in (headers.PRELUDE, *self._roots)),
            "headers": {
                name: f'#line 1 "{file}"\n{self._texts[file]}'
                for name, file in self._files.items()
                if file in self._texts
            },
            "names": names,
            "options": [
                *("-lineinfo", "-default-device", "-w"),
                *(f"-D{name}={body}" for name, body in program.defines),
                *options,
                *(f"-I{folder}" for folder in folders),
            ],
            "output": str(self.output),
        }
        watched = _WithoutPython(self._inputs)
        done = run_traced(
            [sys.executable, "-I", "-S", nvrtc.__file__],
            watched,
            input=json.dumps(request),
            capture_output=True,
            text=True,
            # NVRTC opens a second library beside it.
            env={"LD_LIBRARY_PATH": _library_path()},
        )
        self._inputs.complete &= watched.complete
        if done.returncode:
            raise BuildError(f"NVRTC ended with {done.returncode}\n{done.stderr}")
        return json.loads(done.stdout)

    def leave_out_host_code(self, log: str) -> bool:
        """Whether any of the errors in this log could be removed in that way."""
        missing = _NOT_FOUND.search(log)
        changed = bool(missing and headers.add_stand_in(self._stand_ins, missing[1]))
        own = {file: self._text(file) for file in self._files.values()}
        defines = (f"#define {name} {body}" for name, body in self._program.defines)
        words = device_words([*own.values(), *defines])
        errors = [(self._known_as(e[1]), int(e[2]), e[0]) for e in _ERROR.finditer(log)]
        for name, text in own.items():
            for part, lines in host_declarations(text, words):
                causes = [error for file, line, error in errors if file == name and line in lines]
                # The compiler stops at each launch, so these are all taken out at once.
                if causes or LAUNCH.search(text[part]):
                    self.left_out[text[part]] = next(iter(causes), "it launches a kernel")
                    self._texts[name] = text = blanked(text, part)
                    changed = True
        return changed

    def _add(self, source: Path | Source) -> str:
        """Gives the name under which it is included."""
        if isinstance(source, Path):
            self._files[str(source)] = str(source.resolve())
            return str(source)
        name = f"{source.name} {len(self._files)}" if source.name in self._files else source.name
        self._files[name], self._texts[name] = name, source.text
        return name

    def _text(self, file: str) -> str:
        return self._texts[file] if file in self._texts else source_text(Path(file))

    def _known_as(self, file: str) -> str:
        return file if file in self._texts else os.path.realpath(file)


def _library_path() -> str:
    """Python itself may need the folders that were named for it."""
    return os.pathsep.join(filter(None, [str(library().parent), os.getenv("LD_LIBRARY_PATH")]))

"""Builds programs into shared libraries, and keeps them for as long as their files are the same."""

import fcntl
import hashlib
import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, product
from pathlib import Path

from kernelproof.device_impl.backends.simd.compilers import CPP_SUFFIXES, Compiler
from kernelproof.device_impl.backends.simd.levels import host_features
from kernelproof.device_impl.runtime.launch import Program, Source
from kernelproof.device_impl.toolchain.cache import cache_folder

_FORMAT = 2


def is_shared_library(path: Path) -> bool:
    return bool(re.search(r"\.so(\.\d+)*$", path.name))


def built(compiler: Compiler, program: Program) -> tuple[Path, list[str]]:
    """A program's library, whose name follows its contents, and the files that it depends on."""
    toolchain = compiler.command, compiler.version, compiler.options
    key = _digest(_FORMAT, toolchain, sorted(host_features()), program)
    folder = cache_folder("simd")
    # The record lists what the last build read. Its lock keeps workers from repeating a build.
    with (folder / f"{key}.json").open("a+") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        files = json.loads(record.read() or "[]")
        library = folder / _library_name(key, files)
        if library.exists():
            return library, files
        with tempfile.TemporaryDirectory(dir=folder) as workshop:
            draft = Path(workshop) / "kernel.so"
            files = _build(compiler, program, draft)
            library = draft.replace(folder / _library_name(key, files))
        record.truncate(0)
        record.write(json.dumps(files))
        return library, files


def _library_name(key: str, files: Iterable[str]) -> str:
    contents = [path.is_file() and path.read_bytes() for path in map(Path, files)]
    return f"{key}-{_digest(*(c and hashlib.sha256(c).digest() for c in contents))}.so"


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]


def _build(compiler: Compiler, program: Program, library: Path) -> list[str]:
    """Returns the files on which the result depends."""
    folder = library.parent
    options = [
        *(f"-D{name}={body}" for name, body in program.defines),
        *(f"-I{include}" for include in program.includes),
        *program.options,
    ]
    inputs: list[Path] = []
    searched = []
    read = {source for source in program.sources if isinstance(source, Path)}
    read.update(_linked_by(program.options))
    # The system's own headers are too many to read again for each run.
    listing = "-MD" if any(option.startswith("-isystem") for option in options) else "-MMD"
    for number, source in enumerate(program.sources):
        path = source if isinstance(source, Path) else _written(source, folder / str(number))
        if is_shared_library(path):
            inputs.append(path)
            searched.append(f"-Wl,-rpath={path.parent}")
        elif path.suffix in (".o", ".a"):
            inputs.append(path)
        else:
            inputs.append(folder / f"{number}.o")
            rule = folder / f"{number}.d"
            compiler.compile(folder, path, [*options, listing, "-MF", str(rule), f"-o{inputs[-1]}"])
            read.update(_prerequisites(rule))
    compiler.link(folder, inputs, [*program.options, *searched, f"-o{library}"])
    kept = {path for path in read if folder not in path.parents}
    # A header that appears in an earlier folder would be taken in place of the one that was read.
    rivals = {include / path.name for include in program.includes for path in kept}
    return sorted(map(str, kept | rivals))


def _linked_by(options: Sequence[str]) -> Iterator[Path]:
    """The archives that `-l` may stand for in the folders of `-L`."""
    folders, names = (
        [o[2:] or following for o, following in pairwise([*options, ""]) if o.startswith(flag)]
        for flag in ("-L", "-l")
    )
    for folder, name in product(folders, names):
        yield Path(folder, name[1:] if name.startswith(":") else f"lib{name}.a")


def _written(source: Source, folder: Path) -> Path:
    suffix = Path(source.name).suffix
    path = folder / f"source{suffix if suffix in (*CPP_SUFFIXES, '.S') else '.c'}"
    folder.mkdir()
    path.write_text(f"#line 1 {json.dumps(source.name, ensure_ascii=False)}\n{source.text}\n")
    return path


def _prerequisites(rule: Path) -> list[Path]:
    """The files that a make rule names. Plain assembly leaves no rule."""
    text = rule.read_text().replace("\\\n", " ") if rule.exists() else ""
    words = re.findall(r"(?:\\.|\S)+", text.partition(": ")[2])
    return [rule.parent / re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]

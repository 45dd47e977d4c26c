"""The line that runs one check again."""

import shlex
from pathlib import Path

from kernelproof.cases import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.loading import is_built_in
from kernelproof.fixtures.values import generator_files


def replay_line(kernel: Kernel, target: str, case: Case, seed: int) -> str:
    """A shell command, or a Python call for a kernel that no file declares."""
    if not (kernel.module or kernel.file):
        return f"kp.check({kernel.name}, cases=[{case.id!r}], backend={target!r}, seed={seed})"
    files = [] if is_built_in(kernel) or not kernel.file else [_short(kernel.file)]
    generator = generator_files().get(case.values)
    if generator and Path(generator).absolute() != kernel.file:
        files.append(_short(Path(generator).absolute()))
    options = ["--kernel", kernel.name, "--backend", target, "--seed", str(seed)]
    return shlex.join(["kernelproof", "replay", case.id, *files, *options])


def _short(file: Path) -> str:
    """Relative where that is possible, so that a line from CI works in any checkout."""
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)

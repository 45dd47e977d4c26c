"""The line that runs one check again."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.loading import is_built_in
from kernelproof.fixtures.values import generator_files
from kernelproof.validation.session.options import Options


def replay_line(
    kernel: Kernel, target: str, case: Case, seed: int, timeout: float = Options.timeout
) -> str:
    """A shell command, or a Python call for a kernel that no file declares."""
    if not (kernel.module or kernel.file):
        deadline = f", timeout={timeout:g}" * (timeout != Options.timeout)
        return (
            f"kp.check({kernel.name}, cases=[{case.id!r}], backend={target!r}, "
            f"seed={seed}{deadline})"
        )
    files = [] if is_built_in(kernel) or not kernel.file else [_short(kernel.file)]
    generator = generator_files().get(case.values)
    if generator and Path(generator).absolute() != kernel.file:
        files.append(_short(Path(generator).absolute()))
    return replay_command(case.id, files, kernel.name, target, seed, timeout)


def replay_command(
    case_id: str, files: Sequence[str], kernel: str, target: str, seed: int, timeout: float
) -> str:
    options = ["--kernel", kernel, "--backend", target, "--seed", str(seed)]
    options += ["--timeout", f"{timeout:g}"] * (timeout != Options.timeout)
    return shlex.join(["kernelproof", "replay", case_id, *files, *options])


def _short(file: Path) -> str:
    """Relative where that is possible, so that a line from CI works in any checkout."""
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)

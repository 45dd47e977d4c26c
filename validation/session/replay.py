"""The line that runs one check again."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.loading import import_roots, is_built_in
from kernelproof.fixtures.values import generator_files
from kernelproof.validation.session.environment import short_name
from kernelproof.validation.session.options import Options


def replay_line(
    kernel: Kernel,
    target: str,
    case: Case,
    seed: int,
    timeout: float = Options.timeout,
    after: Sequence[Case] = (),
    configurations: Sequence[str] = (),
) -> str:
    """A shell command, or a Python call for a kernel that no file declares."""
    cases = [*after, case]
    if not (kernel.module or kernel.file):
        deadline = f", timeout={timeout:g}" * (timeout != Options.timeout)
        config = f", config={list(configurations)!r}" * bool(configurations)
        return (
            f"kp.check({kernel.name}, cases={[case.id for case in cases]!r}, backend={target!r}, "
            f"seed={seed}{deadline}{config})"
        )
    generators = filter(None, (generator_files().get(case.values) for case in cases))
    files = [] if is_built_in(kernel) or not kernel.file else [kernel.file]
    files += (Path(file).absolute() for file in generators)
    names = dict.fromkeys(short_name(file, Path.cwd()) for file in files)
    line = replay_command(case.id, list(names), kernel.name, target, seed, timeout)
    more = [("--path", short_name(root, Path.cwd())) for root in import_roots(kernel)]
    more += [("--config", name) for name in configurations]
    more += [("--after", earlier.id) for earlier in after]
    return " ".join([line, *map(shlex.join, more)])


def replay_command(
    case_id: str, files: Sequence[str], kernel: str, target: str, seed: int, timeout: float
) -> str:
    options = ["--kernel", kernel, "--backend", target, "--seed", str(seed)]
    options += ["--timeout", f"{timeout:g}"] * (timeout != Options.timeout)
    return shlex.join(["kernelproof", "replay", case_id, *files, *options])

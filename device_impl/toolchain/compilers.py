"""The choice of a compiler, and the one that CC names."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kernelproof.device_impl.runtime.faults import BuildError
from kernelproof.device_impl.toolchain import Target
from kernelproof.device_impl.toolchain.cache import scratch_folder
from kernelproof.device_impl.toolchain.compiler import CLANG_OPTIONS, LINK_OPTIONS, Compiler
from kernelproof.device_impl.toolchain.inputs import Inputs
from kernelproof.device_impl.toolchain.zig import Zig
from kernelproof.errors import MissingCompiler

_GCC = ("-fno-gnu-unique",)  # or two builds of one source share the statics of inline functions
# Every variable that a tool gets is in the cache's key, so it gets none that vary from run to run.
_DROPPED_VARIABLES = re.compile(
    r"(KERNELPROOF|PYTEST|SSH|TERM|TMUX|VSCODE|GITHUB|XDG_SESSION|DBUS).*|.*_NUM_THREADS"
    r"|_|PWD|OLDPWD|SHLVL|COLUMNS|LINES|WINDOWID|PYTHONPATH"
)


def compiler_for(target: Target) -> Compiler:
    """CC stands for a compiler for the host, so emulated code is left to zig."""
    command = os.environ.get("CC", "").strip()
    return SystemCompiler(target, command) if command and not target.emulated else Zig(target)


class SystemCompiler(Compiler):
    def __init__(self, target: Target, command: str) -> None:
        title = f"CC={command}"
        try:
            first, *rest = shlex.split(command)
        except ValueError as error:
            raise MissingCompiler(f"{title} does not run: {error}") from None
        if rest and Path(first).name == "sccache":  # its server would do the reading
            first, *rest = rest
        # The tools run in other folders, where a relative path would mean nothing.
        program = str(Path(first).absolute()) if "/" in first else first
        variables = {n: v for n, v in os.environ.items() if not _DROPPED_VARIABLES.fullmatch(n)}
        super().__init__(target, [program, *rest], title, variables)
        self.version = self._version_text.partition("\n")[0]
        is_gcc = "Free Software Foundation" in self._version_text
        self._own = _GCC if is_gcc else CLANG_OPTIONS if "clang" in self._version_text else ()

    def _ask_version(self) -> str:
        with scratch_folder() as folder:
            return self._run(folder, ["--version"])

    def _compile(
        self, folder: Path, source: Path, options: Sequence[str], inputs: Inputs | None
    ) -> None:
        self._run(folder, ["-c", source, *self._own, *options], inputs)

    def _link(
        self, folder: Path, files: Sequence[Path], options: Sequence[str], inputs: Inputs | None
    ) -> None:
        self._run(folder, [*LINK_OPTIONS, *files, *options], inputs)

    def _run(self, folder: Path, arguments: Sequence[object], inputs: Inputs | None = None) -> str:
        """CC may be a script that tracing upsets, so only a failure without it counts."""
        if inputs:
            with suppress(BuildError):
                return super()._run(folder, arguments, inputs)
            inputs.complete = False
        return super()._run(folder, arguments)

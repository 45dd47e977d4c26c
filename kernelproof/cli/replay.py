import sys
from pathlib import Path
from typing import Annotated

import typer

from kernelproof.cli import _options as shared
from kernelproof.validation.session.options import Options


def replay(
    case: Annotated[str, typer.Argument(metavar="CASE", help="A case id, in quotes.")],
    file: shared.Files = None,
    kernel: shared.Kernels = None,
    backend: shared.Backends = None,
    config: shared.Configs = None,
    seed: shared.Seed = None,
    timeout: shared.Timeout = Options.timeout,
    after: Annotated[
        list[str] | None, typer.Option(metavar="CASE", help="Run this case first; repeatable.")
    ] = None,
    path: Annotated[
        list[str] | None, typer.Option(metavar="DIR", help="Also import modules from here.")
    ] = None,
) -> None:
    """Run one case again, bit for bit."""
    options = Options.from_values(locals())
    sys.path[:0] = [str(Path(folder).absolute()) for folder in path or ()]
    from kernelproof.validation.session.replaying import run_replay

    raise typer.Exit(run_replay([*(after or ()), case], options))

from pathlib import Path
from typing import Annotated

import typer

from kernelproof.cli._options import option
from kernelproof.validation.session.options import Options


def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What `export` wrote.")],
    file: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE.py]...", help="Declarations whose facts set the bounds."),
    ] = None,
    outputs: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the outputs are, if not in the export."),
    ] = None,
    case: Annotated[list[int] | None, typer.Option(metavar="N", help="Only this case.")] = None,
    device: Annotated[
        str, typer.Option(metavar="NAME", help="What the results call the device.")
    ] = "unnamed device",
    known_failures: Annotated[str | None, option("known_failures")] = None,
    report: Annotated[str | None, option("report")] = None,
    history: Annotated[str | None, option("history")] = None,
    baseline: Annotated[list[str] | None, option("baseline")] = None,
) -> None:
    """Judge the outputs that a device wrote for an export."""
    options = Options.from_values(locals())
    from kernelproof.validation.report.recorder import Recorder

    with Recorder(options, "verify") as recorder:
        from kernelproof.validation.export.verifying import run_verify

        status = run_verify(recorder, folder, outputs, case or (), device)
    raise typer.Exit(status)

from pathlib import Path
from typing import Annotated

import typer

from kernelproof.cli._options import option
from kernelproof.validation.session.options import Options

_MOST_FILES_NAMED = 20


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
    import dataclasses

    from kernelproof.device_impl.runtime.driver import DeviceInfo
    from kernelproof.validation.export.verifying import BACKEND, Verifier
    from kernelproof.validation.report.recorder import Recorder
    from kernelproof.validation.report.terminal.console import plain_console
    from kernelproof.validation.report.terminal.summary import print_findings, print_overview

    verifier = Verifier(folder, outputs, case or (), options)
    with Recorder(dataclasses.replace(options, seed=verifier.seed), "verify") as recorder:
        recorder.run.info.planned = len(verifier.recordings)
        recorder.add_devices({BACKEND: DeviceInfo(device, "recorded outputs")})
        for result in verifier.results(device):
            recorder.add(result)
    console, results = plain_console(), recorder.run.results
    print_findings(console, results)
    print_overview(console, results)
    for message in verifier.bad_files[:_MOST_FILES_NAMED]:
        console.print(message)
    if unnamed := verifier.bad_files[_MOST_FILES_NAMED:]:
        console.print(f"and {len(unnamed):,} more such files, which --report names")
    if recorder.page:
        console.print(f"report: {recorder.page}")
    status, reason = recorder.status
    console.print(reason, style="bold red" if status else "bold green")
    raise typer.Exit(status)

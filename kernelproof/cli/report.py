from pathlib import Path
from typing import Annotated

import typer

from kernelproof.cli._options import option
from kernelproof.errors import UsageError, unknown

_CONDITIONS = ("regression", "failure")


def report(
    folders: Annotated[
        list[str], typer.Argument(metavar="DIR...", help="Stored runs or histories, to merge.")
    ],
    baseline: Annotated[list[str] | None, option("baseline")] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="OUT",
            help="A folder, or one .html, .xml or .md file. Default: the run's own folder.",
        ),
    ] = None,
    fail_on: Annotated[
        str | None,
        typer.Option(metavar="WHAT", help="Exit with 1 on a regression, or on any failure."),
    ] = None,
) -> None:
    """Build the report of stored runs."""
    if fail_on not in (None, *_CONDITIONS):
        raise UsageError(unknown("value of --fail-on", fail_on, _CONDITIONS))
    from kernelproof.validation.report.publishing import rebuild
    from kernelproof.validation.report.stored import Unreadable
    from kernelproof.validation.report.wording import printable

    built, place = rebuild(folders, baseline or (), out, fail_on == "regression")
    lines = [
        built.conclusion.headline,
        *built.conclusion.reasons,
        built.comparison,
        f"report: {place}",
    ]
    print(printable("\n".join(filter(None, lines))))
    failed = built.conclusion.kind not in ("passed", "regressed")
    if {"regression": built.regressed, "failure": failed}.get(fail_on or ""):
        raise typer.Exit(1)
    unreadable = [info.problems[0] for info in built.runs if isinstance(info, Unreadable)]
    if errors := unreadable + built.figures.errors:
        raise UsageError(errors[0])
    raise typer.Exit(0)

from pathlib import Path
from typing import Annotated

import typer

from kernelproof.cli import _options as shared
from kernelproof.cli._options import option
from kernelproof.validation.session.options import Options


def export(
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="A new or empty folder.")
    ],
    file: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE.py]...", help="Declarations that the cases must fit."),
    ] = None,
    tier: shared.Tier = Options.tier,
    op: shared.Ops = None,
    kernel: shared.Kernels = None,
    dataset: shared.Datasets = None,
    seed: shared.Seed = None,
    max_case_bytes: Annotated[int, option("max_case_bytes")] = Options.max_case_bytes,
    max_cases: Annotated[int, option("max_cases")] = Options.max_cases,
) -> None:
    """Write inputs as raw files, for a device that cannot run Python."""
    options = Options.from_values(locals()).seeded()
    import shlex

    from kernelproof.validation.export.exporting import require_empty, select, write_export
    from kernelproof.validation.session.status import Status

    require_empty(output)
    selection, notices = select(options)
    for notice in notices:
        print(notice)
    if not selection:
        print("nothing is exported: no case matches the selection")
        raise typer.Exit(Status.NOTHING_RAN)
    size = write_export(output, selection, options.seed or 0)
    print(f"exported {len(selection):,} cases ({size / 1e6:,.1f} MB) to {output}")
    command = shlex.join(["kernelproof", "verify", str(output), *options.file])
    print(f"put each case's output0.bin beside its inputs, then run: {command}")

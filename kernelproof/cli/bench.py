from pathlib import Path
from typing import Annotated

import typer

from kernelproof.cli import _options as shared
from kernelproof.cli._options import option
from kernelproof.device_impl.runtime.processes import cores
from kernelproof.errors import UsageError
from kernelproof.validation.bench.settings import Settings
from kernelproof.validation.session.options import Options


def bench(
    file: shared.Files = None,
    op: shared.Ops = None,
    backend: shared.Backends = None,
    kernel: shared.Kernels = None,
    row: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Only rows with such a name.")
    ] = None,
    case: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A case that replaces the rows.")
    ] = None,
    dataset: shared.Datasets = None,
    json: Annotated[Path | None, typer.Option(metavar="F", help="Write the results here.")] = None,
    peers: Annotated[bool, typer.Option(help="Also time torch and ONNX Runtime.")] = True,
    threads: Annotated[
        int | None, typer.Option(metavar="N", help="For every contender. Default: all cores.")
    ] = None,
    rounds: Annotated[
        int, typer.Option(metavar="N", help="The turns that each contender takes.")
    ] = Settings.rounds,
    megabytes: Annotated[
        float | None,
        typer.Option(metavar="MB", help="What a row moves. Default: four times the cache."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Of the values.")] = Settings.seed,
    timeout: shared.Timeout = Settings.timeout,
    max_case_bytes: Annotated[int, option("max_case_bytes")] = Options.max_case_bytes,
    framework: Annotated[
        bool, typer.Option("--framework", help="Time kernelproof itself, on a tier, instead.")
    ] = False,
    tier: shared.Tier = Options.tier,
) -> None:
    """Check kernels on large cases, and time them beside a copy and the fastest peers."""
    options = Options.from_values(locals())
    if framework:
        if row or case or threads or megabytes or rounds != Settings.rounds or not peers:
            raise UsageError("--framework times a tier, and takes no option about rows or peers")
        from kernelproof.validation.bench.framework import run_framework_bench

        raise typer.Exit(run_framework_bench(options, json))
    if tier != Options.tier:
        raise UsageError("--tier belongs to --framework; choose rows with --row, --op or --dataset")
    settings = Settings(
        rows=tuple(row or ()),
        cases=tuple(case or ()),
        peers=peers,
        threads=cores() if threads is None else threads,
        rounds=rounds,
        megabytes=megabytes,
        seed=seed,
        timeout=timeout,
    )
    from kernelproof.validation.bench.benchmark import run_bench

    raise typer.Exit(run_bench(options, settings, json))

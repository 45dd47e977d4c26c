from pathlib import Path
from typing import Annotated

import typer

from kernelproof.cli import _options as shared
from kernelproof.cli._options import option
from kernelproof.device_impl.runtime.processes import cores
from kernelproof.validation.session.options import Options


def mutate(
    file: shared.Files = None,
    tier: shared.Tier = Options.tier,
    op: shared.Ops = None,
    backend: shared.Backends = None,
    kernel: shared.Kernels = None,
    dataset: shared.Datasets = None,
    sample: Annotated[
        int, typer.Option(metavar="N", min=1, help="Stop when so many mutants have counted.")
    ] = 400,
    seed: Annotated[int, typer.Option(metavar="N", help="Of the sample.")] = 0,
    json: Annotated[Path | None, typer.Option(metavar="F", help="Write the results here.")] = None,
    retry: Annotated[
        Path | None, typer.Option(metavar="F", help="Try only the survivors in this JSON file.")
    ] = None,
    timeout: shared.Timeout = Options.timeout,
    known_failures: Annotated[str | None, option("known_failures")] = None,
    workers: Annotated[
        int | None,
        typer.Option("-n", metavar="WORKERS", min=1, help="Processes. Default: one for each core."),
    ] = None,
) -> None:
    """Put small faults into OpenCL and C kernels, and list those that the cases miss."""
    options = Options.from_values(locals())
    from kernelproof.validation.mutation.campaign import Settings, run_campaign

    settings = Settings(
        sample=sample, seed=seed, workers=workers or cores(), json=json, retry=retry
    )
    raise typer.Exit(run_campaign(options, settings))

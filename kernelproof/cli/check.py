import signal
from typing import Annotated

import typer

from kernelproof.cli import _options as shared
from kernelproof.cli._options import option
from kernelproof.validation.session.options import Options


def check(
    file: shared.Files = None,
    tier: shared.Tier = Options.tier,
    op: shared.Ops = None,
    backend: shared.Backends = None,
    kernel: shared.Kernels = None,
    dataset: shared.Datasets = None,
    fuzz: Annotated[float | None, option("fuzz")] = None,
    sanitize: Annotated[bool, option("sanitize")] = False,
    budget: Annotated[float | None, option("budget")] = None,
    config: shared.Configs = None,
    seed: shared.Seed = None,
    timeout: shared.Timeout = Options.timeout,
    known_failures: Annotated[str | None, option("known_failures")] = None,
    fail_on: Annotated[list[str] | None, option("fail_on")] = None,
    save: Annotated[str | None, option("save")] = None,
    report: Annotated[str | None, option("report")] = None,
    history: Annotated[str | None, option("history")] = None,
    baseline: Annotated[list[str] | None, option("baseline")] = None,
    resume: Annotated[bool, option("resume")] = False,
    shard: Annotated[str | None, option("shard")] = None,
    max_case_bytes: Annotated[int, option("max_case_bytes")] = Options.max_case_bytes,
    max_cases: Annotated[int, option("max_cases")] = Options.max_cases,
    workers: Annotated[
        str | None, typer.Option("-n", metavar="WORKERS", help="Processes; by default as needed.")
    ] = None,
    tx: Annotated[
        list[str] | None,
        typer.Option("--tx", metavar="SPEC", help="An xdist worker, as in ssh=HOST//chdir=DIR."),
    ] = None,
    dist: Annotated[
        str,
        typer.Option(
            metavar="MODE", help="worksteal or load: share the checks; each: all run all."
        ),
    ] = "worksteal",
    list_only: Annotated[bool, typer.Option("--list", help="Show the cases; run none.")] = False,
) -> None:
    """Check kernels against the reference."""
    options = Options.from_values(locals())
    if list_only:
        from kernelproof.validation.session.plan import checks_of, in_shard
        from kernelproof.validation.session.selection import selected_kernels

        checks = checks_of(selected_kernels(options), options)
        for case in dict.fromkeys(check.case for check in in_shard(checks, options)):
            print(case.id)
        for notice in checks.notices:
            typer.echo(notice, err=True)
        return
    from kernelproof.validation.report.recorder import INTERRUPTED, Recorder

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Recorder(options) as recorder:
            from kernelproof.validation.plugin.front import Workers, run_checks

            status = run_checks(recorder, Workers(workers, tuple(tx or ()), dist))
    except KeyboardInterrupt:
        status = 1
        print(f"the run is incomplete: {INTERRUPTED}")
    raise typer.Exit(status)

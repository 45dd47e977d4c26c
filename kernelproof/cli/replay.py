from typing import Annotated

import typer

from kernelproof.cli import _options as shared
from kernelproof.validation.session.options import Options


def replay(
    case: Annotated[str, typer.Argument(metavar="CASE", help="A case id, in quotes.")],
    file: shared.Files = None,
    kernel: shared.Kernels = None,
    backend: shared.Backends = None,
    seed: shared.Seed = None,
    timeout: shared.Timeout = Options.timeout,
) -> None:
    """Run one case again, bit for bit."""
    options = Options.from_values(locals())
    from kernelproof.case import Case
    from kernelproof.validation.report.terminal.console import plain_console
    from kernelproof.validation.report.terminal.summary import print_findings
    from kernelproof.validation.session.plan import plan
    from kernelproof.validation.session.runner import Runner
    from kernelproof.validation.session.selection import declared_kernels
    from kernelproof.validation.session.status import status_of

    checks = plan(declared_kernels(options.file), options, [Case.parse(case)])
    runner, console = Runner(options), plain_console()
    results = [result for check in checks for result in check.run(runner)]
    for result in results:
        details = [result.message, result.variant and f"variant {result.variant}"]
        details += (
            [] if result.bound_used is None else [f"{result.bound_used:.0%} of the bound used"]
        )
        console.print(f"{result.kernel} on {result.backend}: {result.outcome}", end=": ")
        console.print("; ".join(filter(None, details)), *filter(None, [result.printed]), sep="\n")
    print_findings(console, results)
    status, reason = status_of(results, options)
    console.print(reason)
    raise typer.Exit(status)

"""`kernelproof replay`."""

from collections.abc import Sequence

from kernelproof.case import Case
from kernelproof.validation.report.recorder import Recorder
from kernelproof.validation.report.terminal.console import plain_console
from kernelproof.validation.report.terminal.summary import print_findings
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.plan import plan
from kernelproof.validation.session.selection import selected_kernels
from kernelproof.validation.session.session import Session
from kernelproof.validation.session.status import Status


def run_replay(case_ids: Sequence[str], options: Options) -> Status:
    session, console = Session(Recorder(options, "replay")), plain_console()
    kernels = selected_kernels(options)
    session.run(plan(kernels, options, list(map(Case.parse, case_ids))))
    for result in session.results:
        details = [result.message, result.variant and f"variant {result.variant}"]
        details += (
            [] if result.bound_used is None else [f"{result.bound_used:.0%} of the bound used"]
        )
        if case_ids[1:]:
            console.print(result.case)
        console.print(f"{result.kernel} on {result.backend}: {result.outcome}", end=": ")
        console.print("; ".join(filter(None, details)), *filter(None, [result.printed]), sep="\n")
    print_findings(console, session.results)
    console.print(session.recorder.status[1])
    return session.status

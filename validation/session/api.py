"""`check`: the checks of some kernels, from Python."""

from collections.abc import Iterable, Sequence
from os import PathLike, fspath
from typing import Any

from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime import processes
from kernelproof.device_impl.runtime.patches import Patches
from kernelproof.device_impl.runtime.process_state import default_state
from kernelproof.errors import NotPortable, UsageError
from kernelproof.validation.diagnose.findings import Finding, findings
from kernelproof.validation.report.recorder import Recorder
from kernelproof.validation.report.terminal.console import plain_console
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.plan import plan
from kernelproof.validation.session.results import Result
from kernelproof.validation.session.selection import require_selection
from kernelproof.validation.session.session import Session
from kernelproof.validation.session.status import Status


class Results(list[Result]):
    """A list of results. It is true if the run passed, and prints as the terminal summary."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.results)
        self.notices = session.notices
        self._session = session

    @property
    def passed(self) -> bool:
        """Whether the command line would exit with 0."""
        return self._session.status is Status.PASSED

    @property
    def failures(self) -> list[Result]:
        return [result for result in self if result.outcome.failed]

    @property
    def findings(self) -> list[Finding]:
        return findings(self)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        console = plain_console(color_system=None, force_jupyter=False)
        with console.capture() as captured:
            self._session.print_summary(console)
        return captured.get().rstrip()


def check(
    *kernels: Kernel,
    cases: Iterable[Any] | None = None,
    dataset: str | PathLike[str] | None = None,
    fuzz: float | None = None,
    budget: float | None = None,
    config: str | Sequence[str] = (),
    save: str | PathLike[str] | None = None,
    tier: str = "precommit",
    backend: str | Sequence[str] = (),
    sanitize: bool = False,
    seed: int | None = None,
    timeout: float = Options.timeout,
    known_failures: str | PathLike[str] | None = None,
) -> Results:
    """Check kernels on a tier, or on `cases`: ids, `Case` objects or rows of dataset fields.

    The other arguments are as on the command line.
    """
    if processes.in_worker:  # each worker would import the file, and start the next
        guard = 'if __name__ == "__main__":'
        raise NotPortable(f"a kernel's file calls kp.check when imported; put that under `{guard}`")
    if not kernels or not all(isinstance(kernel, Kernel) for kernel in kernels):
        raise UsageError("check takes one or more functions that are decorated with @kp.kernel")
    options = Options(
        dataset=() if dataset is None else (fspath(dataset),),
        fuzz=fuzz,
        budget=budget,
        config=(config,) if isinstance(config, str) else tuple(config),
        save=None if save is None else fspath(save),
        tier=tier,
        backend=(backend,) if isinstance(backend, str) else tuple(backend),
        sanitize=sanitize,
        seed=seed,
        timeout=timeout,
        known_failures=None if known_failures is None else fspath(known_failures),
    )
    with default_state():
        require_selection(kernels, options := options.seeded())
        items = plan(kernels, options, cases)
    for patches in (Patches(), Patches(with_filled=True)):
        session = Session(Recorder(options, "python"))
        session.notices += items.notices
        session.run(items, patches)
        if not patches.filled:
            break
        if session.status is not Status.PASSED:
            state = "as they are here" if patches.with_filled else "empty, as on import"
            session.notices.append(f"checked with {', '.join(sorted(patches.filled))} {state}")
            break
    return Results(session)

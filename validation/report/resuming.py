"""Which run `--resume` finishes, and whether it may."""

import dataclasses
from pathlib import Path
from typing import Any

from kernelproof.errors import UsageError
from kernelproof.validation.report.history import run_folders, runs_in
from kernelproof.validation.report.stored import Run, RunInfo, StoredResult
from kernelproof.validation.session.environment import fingerprints, versions
from kernelproof.validation.session.options import Options

# These do not bear on which checks run or on what they are given.
_MAY_CHANGE = ("report", "history", "baseline", "resume", "save", "timeout")


def folder_to_resume(options: Options) -> Path:
    if not (given := options.history or options.report):
        raise UsageError("--resume needs the --report DIR or --history DIR of the run to finish")
    runs = runs_in(Path(given).resolve()) if options.history else {}
    unfinished = [
        folder
        for folder, info in runs.items()
        if not info.finished and options.shard in (None, info.asked.shard)
    ]
    return (unfinished or run_folders(given))[-1]


def drop_partial_explorations(run: Run) -> None:
    """One whose results were not all written is run again, as a whole."""
    stored = set(map(_check_of, run.entries))
    for entry in list(run.info.coverage):
        own = {(entry.kernel, entry.backend, case, entry.machine) for case in entry.cases}
        if not own <= stored:
            run.info.coverage.remove(entry)
            run.entries = [other for other in run.entries if _check_of(other) not in own]


def _check_of(entry: StoredResult) -> tuple[str, str, str, str]:
    return entry.result.kernel, entry.result.backend, entry.result.case, entry.machine


def _changed(info: RunInfo) -> list[str]:
    """A file outside the project that is gone may have been an adapter's temporary one."""
    now = versions(info.versions) | fingerprints(info.sources)
    then = info.versions | info.sources
    gone = [name for name in info.sources if name not in now and not Path(name).is_absolute()]
    new = [name for name in info.absent if Path(name).is_file()]
    return (
        gone
        + new
        + [name for name in then if name != "system" and now.get(name, then[name]) != then[name]]
    )


def resumed_options(given: Options, command: str, info: RunInfo) -> Options:
    """The run's own options. Results of other cases or other code must not join its results."""
    if info.command != command:
        raise UsageError(f"cannot resume {info.id}: it was started by {info.command}")
    if info.asked.fuzz:
        raise UsageError(f"cannot resume {info.id}: a random search has no end to reach")
    if info.asked.budget:
        raise UsageError(f"cannot resume {info.id}: a run with a budget has no end to reach")
    stated = {n: v for n, v in dataclasses.asdict(given).items() if v != getattr(Options, n)}
    for name, value in stated.items():
        if name not in _MAY_CHANGE and value != (own := getattr(info.asked, name)):
            had, has = (" ".join(v) if isinstance(v, tuple) else v for v in (own, value))
            raise UsageError(f"cannot resume {info.id}: its {name} is {had or 'unset'}, not {has}")
    if changed := ", ".join(_changed(info)):
        raise UsageError(f"cannot resume {info.id}: {changed} has changed; start a new run")
    places: dict[str, Any] = {"report": given.report, "history": given.history}
    return dataclasses.replace(info.asked, **stated | places)

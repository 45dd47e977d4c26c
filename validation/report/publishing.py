"""Writes a report's files: for a run as it goes, or afterwards from stored runs."""

import fcntl
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from kernelproof.errors import UsageError
from kernelproof.validation.report.documents import replace_file
from kernelproof.validation.report.history import history_of, newest_runs, run_folders, salvaged_run
from kernelproof.validation.report.junit import junit
from kernelproof.validation.report.markdown import markdown
from kernelproof.validation.report.model import Report, baseline_of
from kernelproof.validation.report.page import page
from kernelproof.validation.report.stored import JUNIT, MARKDOWN, PAGE, Run, read_run

FORMS: dict[str, Callable[[Report], str]] = {MARKDOWN: markdown, JUNIT: junit, PAGE: page}


def publish(report: Report, folders: Iterable[Path]) -> None:
    """The top of the report's own history always gets the newest run, with all its shards."""
    files = _files(report)
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        if folder.resolve() not in report.histories:
            _write(files, folder)
            continue
        # Without the lock, a page that lacks another shard's results could replace that shard's.
        with (folder / ".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            newest = newest_runs(folder.resolve())
            alone = not report.whole and report.runs[0].asked.part() != (1, 1)
            current = {*newest} <= {*report.folders} and not alone
            _write(files if current else _files(_report_of(newest)), folder)


def homes(run: Run) -> list[Path]:
    """The run's folder and, while it is among the newest there, its history."""
    assert run.folder
    top = history_of(run.folder, run.info)
    return [run.folder, top] if top and run.folder in newest_runs(top) else [run.folder]


def rebuild(
    folders: Sequence[str], baseline: Sequence[str], out: Path | None, needs_baseline: bool
) -> tuple[Report, Path]:
    """Write the report, and tell where it is."""
    runs = _read(folders, salvaged_run)
    places = [out] if out else _own_places(runs)
    report = Report(runs, _read(baseline, read_run) or baseline_of(runs), whole=True)
    comparable = report.baseline or report.histories or report.conclusion.kind == "incomplete"
    if needs_baseline and not comparable:
        raise UsageError("--fail-on regression needs a --baseline DIR, or a history folder")
    try:
        return report, _write_to(report, places)
    except OSError as error:
        raise UsageError(f"cannot write to {places[-1]}: {error.strerror}") from None


def _read(given: Sequence[str], read: Callable[[Path], Run]) -> list[Run]:
    """A run that is named twice, or whose copy is, counts once."""
    runs: list[Run] = []
    for run in (read(folder) for path in given for folder in run_folders(path)):
        if not any((run.info, run.entries) == (other.info, other.entries) for other in runs):
            runs.append(run)
    return runs


def _own_places(runs: Sequence[Run]) -> list[Path]:
    """Several runs have a place in common only as the newest shards of one history."""
    shared = [place for place in homes(runs[0]) if all(place in homes(run) for run in runs[1:])]
    if not shared:
        raise UsageError(f"say with -o OUT where the report of these {len(runs)} runs should go")
    return shared


def _write_to(report: Report, places: Sequence[Path]) -> Path:
    out = places[-1]
    for name, form in FORMS.items():
        if out.suffix.lower() == Path(name).suffix and not out.is_dir():
            out.parent.mkdir(parents=True, exist_ok=True)
            replace_file(out, form(report).encode())
            return out
    publish(report, places)
    return out / PAGE


def _report_of(folders: Iterable[Path]) -> Report:
    runs = [salvaged_run(folder) for folder in folders]
    report = Report(runs, whole=True)
    unfinished = report.conclusion.kind == "incomplete"
    return report if unfinished else Report(runs, baseline_of(runs), whole=True)


def _files(report: Report) -> dict[str, bytes]:
    return {name: form(report).encode() for name, form in FORMS.items()}


def _write(files: dict[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        replace_file(folder / name, content)

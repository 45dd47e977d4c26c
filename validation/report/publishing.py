"""Writes a report's files."""

import fcntl
from collections.abc import Callable, Iterable
from pathlib import Path

from kernelproof.validation.report.documents import replace_file
from kernelproof.validation.report.history import history_of, newest_runs, salvaged_run
from kernelproof.validation.report.junit import junit
from kernelproof.validation.report.markdown import markdown
from kernelproof.validation.report.model import Report, baseline_of
from kernelproof.validation.report.page import page
from kernelproof.validation.report.stored import JUNIT, MARKDOWN, PAGE, Run

FORMS: dict[str, Callable[[Report], str]] = {MARKDOWN: markdown, JUNIT: junit, PAGE: page}


def publish(report: Report, folders: Iterable[Path]) -> None:
    """The top of the report's own history always gets the newest run, with all its shards."""
    files = _files(report)
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        if folder.resolve() not in report.histories:
            _write(files, folder)
            continue
        # Without the lock, a page made before another shard finished could be written after its.
        with (folder / ".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            newest = newest_runs(folder.resolve())
            alone = not report.whole and report.runs[0].asked.part() != (1, 1)
            current = {*newest} <= {*report.folders} and not alone
            _write(files if current else _files(_report_of(newest)), folder)


def homes(run: Run) -> list[Path]:
    """The run's folder and, while it is among the newest there, its history."""
    assert run.folder
    history = history_of(run.folder, run.info)
    return [run.folder, history] if history and run.folder in newest_runs(history) else [run.folder]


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

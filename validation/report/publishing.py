"""Writes a report's files."""

from collections.abc import Callable, Iterable
from pathlib import Path

from kernelproof.validation.report.documents import replace_file
from kernelproof.validation.report.history import history_of, runs_in
from kernelproof.validation.report.junit import junit
from kernelproof.validation.report.markdown import markdown
from kernelproof.validation.report.model import Report
from kernelproof.validation.report.page import page
from kernelproof.validation.report.stored import JUNIT, MARKDOWN, PAGE, Run

FORMS: dict[str, Callable[[Report], str]] = {MARKDOWN: markdown, JUNIT: junit, PAGE: page}


def publish(report: Report, folders: Iterable[Path]) -> None:
    contents = {name: form(report).encode() for name, form in FORMS.items()}
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            replace_file(folder / name, content)


def homes(run: Run) -> list[Path]:
    """The run's folder and, while it is the newest there, its history."""
    assert run.folder
    history = history_of(run.folder, run.info)
    newest = history and [*runs_in(history)][-1:] == [run.folder]
    return [run.folder, history] if history and newest else [run.folder]

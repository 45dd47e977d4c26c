"""A summary short enough for a CI job's page or a comment on a pull request."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from kernelproof.validation.report.captions import setting, when
from kernelproof.validation.report.changes import KINDS
from kernelproof.validation.report.matrix import ALL_TYPES, matrix
from kernelproof.validation.report.model import Report, example_of
from kernelproof.validation.report.rows import labels
from kernelproof.validation.report.wording import clipped, counted, printable

_MOST, _MOST_FILES = 8, 50  # entries in a list
_LONGEST_LINE, _LONGEST_BLOCK = 200, 1500
_STATES = {"failed": "failed", "passed": "passed", "known": "known", "not_run": "not run"}


def markdown(report: Report) -> str:
    mark = {"passed": "✅", "regressed": "⚠️"}.get(report.conclusion.kind, "❌")
    blocks = [
        f"## {mark} kernelproof: {report.conclusion.headline}",
        _list([_code(reason) for reason in report.conclusion.reasons]),
        f"{_cell(report.counts)} ({_code(setting(report.runs))}, {when(report.runs)})",
        *_changes(report),
        _table(report),
        *_findings(report),
        *(f"**{c.title}**\n\n{_list([*map(_code, c.lines)])}" for c in report.caveats),
    ]
    return printable("\n\n".join(filter(None, blocks))) + "\n"


def _code(text: str) -> str:
    """Users' text goes in code spans, where no markup, link or mention takes effect."""
    line = clipped(" ".join(printable(text).split()), _LONGEST_LINE)
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"


def _block(text: str, language: str = "") -> str:
    fence = _fence(text := printable(text), 3)
    return f"{fence}{language}\n{text}\n{fence}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _list(entries: Sequence[str], most: int = _MOST) -> str:
    more = [f"and {len(entries) - most:,} more"] if len(entries) > most else []
    return "\n".join(f"- {entry}" for entry in [*entries[:most], *more])


def _changes(report: Report) -> Iterator[str]:
    if not report.changes:
        return
    yield f"### Since {when(report.baseline)}: {report.changes}"
    yield _list(
        [
            f"**{len(rows):,} {name}**: {_code(rows[0].result.kernel)} "
            f"on {_code(labels(rows))}, {_code(rows[0].detail)}"
            for kind, name in KINDS.items()
            for rows in report.changes.by_kind[kind]
        ]
    )
    yield " ".join(report.changes.remarks)
    for title, differences, most in (
        ("Source files that changed:", report.differences.sources, _MOST_FILES),
        ("Versions and drivers that changed:", report.differences.versions, _MOST),
    ):
        if differences:
            yield title
            yield _list([f"{_code(n)}: {_code(a)} → {_code(b)}" for n, a, b in differences], most)
    if report.differences.uncompared:
        count = counted(len(report.differences.uncompared), "source file")
        yield f"The baseline has no record of {count}, so a change there would not show."


def _cell(counts: Counter[str]) -> str:
    counts = counts + Counter(not_run=counts["absent"])
    parts = {state: f"{counts[state]:,} {name}" for state, name in _STATES.items() if counts[state]}
    return ", ".join(f"**{p}**" if s == "failed" else p for s, p in parts.items()) or "not run"


def _table(report: Report) -> str:
    if not report.columns:
        return ""
    lines = [
        ["op", *(_code(column.label) for column in report.columns)],
        ["---"] * (len(report.columns) + 1),
        *([_code(op), *map(_cell, by[ALL_TYPES])] for op, by in matrix(report).items()),
    ]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in lines)


def _findings(report: Report) -> Iterator[str]:
    for finding, rows in report.findings[:_MOST]:
        new = " (new)" if any(row.change for row in rows) else ""
        what = f"{finding.outcome} in {counted(len(rows), 'check')}{new}"
        yield f"### {_code(finding.kernel)} on {_code(labels(rows))}: {what}"
        yield _list([*map(_code, finding.diagnosis)])
        yield _block(clipped(finding.detail.message, _LONGEST_BLOCK), "text")
        if len(replay := finding.detail.replay) > _LONGEST_BLOCK:  # from a case's literal values
            replay = finding.example.replay
        yield _block(example_of(finding, rows).in_folder(replay), "sh")
    if len(report.findings) > _MOST:
        yield f"The page has {counted(len(report.findings) - _MOST, 'more finding')}."

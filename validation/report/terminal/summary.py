"""The end of a run: findings, a table of op by device, and what did not run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from kernelproof.outcomes import Outcome
from kernelproof.validation.diagnose.findings import findings
from kernelproof.validation.report.terminal.finding import print_finding
from kernelproof.validation.session.known_failures import stale_known_failures
from kernelproof.validation.session.results import Result

_MOST_REASONS = 4  # for each backend


def print_findings(console: Console, results: Sequence[Result]) -> None:
    for finding in findings(results):
        print_finding(console, finding)


def print_overview(console: Console, results: Sequence[Result]) -> None:
    if results:
        for table in _tables(results, console):
            console.print(table, soft_wrap=False)
    for line in _remarks(results):
        console.print(line)


def _tables(results: Sequence[Result], console: Console) -> Iterator[Table]:
    """As few as show every device without cutting a word short."""
    cells: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        cells[result.op][result.backend].append(result)
    backends = sorted({result.backend for result in results})
    unlimited = console.options.update_width(10_000)
    while backends:
        for count in range(len(backends), 0, -1):
            table = _table(cells, backends[:count])
            if console.measure(table, options=unlimited).maximum <= console.width:
                break
        yield table
        backends = backends[count:]


def _table(cells: Mapping[str, Mapping[str, list[Result]]], backends: Sequence[str]) -> Table:
    table = Table(
        "op", *(Column(Text(backend)) for backend in backends), box=box.SIMPLE_HEAD, pad_edge=False
    )
    for op in sorted(cells):
        table.add_row(Text(op), *(_cell(cells[op][backend]) for backend in backends))
    return table


def _cell(results: Sequence[Result]) -> Text:
    counts = Counter("FAILED" if r.outcome.failed else r.outcome.value for r in results)
    styles = {"FAILED": "bold red", "passed": "green", "known_failure": "yellow"}
    order = (*styles, Outcome.UNSUPPORTED.value, Outcome.UNAVAILABLE.value)
    parts = [
        Text(f"{counts[n]} {n.removesuffix('_failure')}", styles.get(n, "dim"))
        for n in order
        if counts[n]
    ]
    return Text("\n").join(parts or [Text("-", "dim")])


def _remarks(results: Sequence[Result]) -> list[str]:
    lines = []
    for backend in sorted({result.backend for result in results}):
        own = [result for result in results if result.backend == backend]
        used = max((r.bound_used for r in own if r.bound_used is not None), default=None)
        facts = [own[0].device or "no device", *["emulated"] * own[0].emulated]
        facts += [] if not used else [f"used up to {used:.0%} of a bound"]
        lines.append(f"{backend}: {', '.join(facts)}")
        reasons = Counter((r.outcome, r.message) for r in own if not r.outcome.ran)
        for (outcome, message), count in reasons.most_common(_MOST_REASONS):
            lines.append(f"  {count} {outcome}: {message}")
        if len(reasons) > _MOST_REASONS:
            lines.append(f"  and {len(reasons) - _MOST_REASONS} more reasons")
    for kernel, left_out in {r.kernel: r.unexercised for r in results if r.unexercised}.items():
        lines.append(f"{kernel} was not tried on: {'; '.join(left_out)}")
    for kernel, text in {r.kernel: r.printed for r in reversed(results) if r.printed}.items():
        count = sum(bool(r.printed) for r in results if r.kernel == kernel)
        lines.append(f"{kernel} printed in {count} checks, first: {text.strip()[:200]!r}")
    if weak := sum(result.weak for result in results):
        lines.append(f"{weak} passes are weak: an output of zeros would have passed too")
    for kernel, tolerance in {r.kernel: r.tolerance for r in results if r.tolerance}.items():
        lines.append(f"{kernel}: its verdicts rest on a declared tolerance of {tolerance:g}")
    for entry in stale_known_failures(results):
        lines.append(f"known failure no longer fails, remove it: {entry}")
    return lines

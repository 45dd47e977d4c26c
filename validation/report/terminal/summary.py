"""The end of a run: findings, a table of op by device, and what did not run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from kernelproof.device_impl.lengths import by_length
from kernelproof.outcomes import Outcome
from kernelproof.validation.diagnose.findings import findings
from kernelproof.validation.report.estimates import estimate_notes
from kernelproof.validation.report.terminal.finding import print_finding
from kernelproof.validation.report.wording import counted
from kernelproof.validation.session.known_failures import stale_known_failures
from kernelproof.validation.session.results import Result

_MOST_REASONS = 3  # for each backend
_MOSTLY = 0.5  # the share of a kernel's passes from which weak ones matter


def print_findings(console: Console, results: Sequence[Result]) -> None:
    for finding in findings(results):
        print_finding(console, finding)


def print_overview(console: Console, results: Sequence[Result]) -> None:
    for table in _tables([result for result in results if result.device], console):
        console.print(table, soft_wrap=False)
    for line in (*_of_devices(results), *_of_kernels(results), *_of_choices(results)):
        console.print(line)


def _tables(results: Sequence[Result], console: Console) -> Iterator[Table]:
    """As few as show every device without cutting a word short."""
    cells: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        cells[result.op][result.backend].append(result)
    backends = sorted({result.backend for result in results}, key=by_length)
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
    parts = [
        Text(f"{counts[name]} {name.removesuffix('_failure')}", style)
        for name, style in styles.items()
        if counts[name]
    ]
    return Text("\n").join(parts or [Text("-", "dim")])


def _of_devices(results: Sequence[Result]) -> Iterator[str]:
    """What each backend ran on, and why checks of its kernels did not run."""
    for backend, own in sorted(_grouped(results, lambda result: result.backend).items()):
        device = next((result for result in own if result.device), None)
        if device is None:
            yield f"{backend}: unavailable: {own[0].message}".splitlines()[0]
            continue
        unsaid = device.emulated and "emulated" not in device.device
        counts = Counter(result.device for result in own if result.outcome.ran)
        shares = ", ".join(f"{name} ({count} checks)" for name, count in counts.items())
        names = shares if len(counts) > 1 else next(iter(counts), device.device)
        yield f"{backend}: {names}{', emulated' * unsaid}"
        skipped = (result for result in own if result.kernel and not result.outcome.ran)
        skipped = (result for result in skipped if result.outcome is not Outcome.LEFT_OUT)
        reasons = Counter((result.outcome, result.message) for result in skipped)
        for (outcome, message), count in reasons.most_common(_MOST_REASONS):
            yield f"  {count} {outcome}: {message}"
        if len(reasons) > _MOST_REASONS:
            yield f"  and {len(reasons) - _MOST_REASONS} more reasons"


def _of_kernels(results: Sequence[Result]) -> Iterator[str]:
    """What a kernel's passes rest on or leave open."""
    for kernel, own in _grouped(results, lambda result: result.kernel).items():
        left_out = next((result.unexercised for result in own if result.unexercised), None)
        if left_out and not any(result.outcome.failed for result in own):
            yield f"{kernel} was not tried on: {'; '.join(left_out)}"
        if printed := [result.printed.strip() for result in own if result.printed.strip()]:
            yield f"{kernel} printed in {len(printed)} checks, first: {printed[0][:200]!r}"
        weak = [result.weak for result in own if result.outcome is Outcome.PASSED]
        if sum(weak) > _MOSTLY * len(weak):
            yield f"{kernel}: {sum(weak)} of {len(weak)} passes are weak, as zeros would pass too"
        if tolerance := own[0].tolerance:
            yield f"{kernel}: its verdicts rest on a declared tolerance of {tolerance:g}"
    for kernel, note in estimate_notes(results).items():
        yield f"{kernel}: its limits are estimated, and reference and oracle are one function{note}"
    for entry in stale_known_failures(results):
        yield f"known failure no longer fails, remove it: {entry}"


def _of_choices(results: Sequence[Result]) -> Iterator[str]:
    """Which cases a kernel was spared, and which configurations it has met."""
    for name, own in _grouped(results, lambda r: f"{r.kernel} on {r.backend}").items():
        for reason, count in Counter(
            r.message for r in own if r.outcome is Outcome.LEFT_OUT
        ).items():
            yield f"{name}: left out {count:,} of {len(own):,} cases: {reason}"
        if cases := Counter(config for result in own for config in result.configurations):
            number = counted(len(cases), "configuration")
            fewest = counted(min(cases.values()), "case")
            yield f"{name}: checked {number}, each on at least {fewest}"
        passed_over = {config: why for r in own for config, why in r.passed_over.items()}
        for config in sorted(passed_over.keys() - cases.keys()):
            yield f"{name}: never ran {config}: {passed_over[config]}"


def _grouped(results: Sequence[Result], key: Callable[[Result], str]) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return groups

"""A benchmark in the terminal. Each row appears as soon as it has been measured."""

from collections import defaultdict
from collections.abc import Sequence

from rich.table import Table

from kernelproof.validation.bench.results import Timing, Untimed
from kernelproof.validation.bench.targets import Mean
from kernelproof.validation.report.terminal.console import plain_console
from kernelproof.validation.report.wording import duration

VERDICTS = {True: "met", False: "MISSED", None: ""}
_WIDEST_NAME = 40


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """No cell is ever cut short or wrapped."""
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    plain_console(width=10_000).print(table)


class RowTable:
    """The rows of one piece of hardware."""

    def __init__(
        self, title: str, rows: Sequence[str], labels: Sequence[str], peers: Sequence[str]
    ) -> None:
        self._console = plain_console()
        self._peers = peers
        names = ["row", *(name for name in rows if len(name) <= _WIDEST_NAME)]
        self._widths = max(map(len, names)), max(map(len, ["kernel", *labels]))
        self._notes: dict[str, dict[str, None]] = defaultdict(dict)
        self._console.print(title)
        self._line("row", "kernel", ["time", "spread", "GB/s", "of copy", *peers], "bold")

    def add(self, timing: Timing, label: str) -> None:
        share, copy = timing.bandwidth_share, timing.copy_bandwidth
        cells = [duration(timing.seconds), f"{timing.spread:.0%}"]
        speed = f"{timing.bytes / timing.seconds / 1e9:.1f}"
        cells.append("" if timing.gflops and not share else speed)
        cells.append(f"{share:.0%}" if share else "-")
        for peer in self._peers:
            ratio = timing.peers.get(peer, 0) / timing.seconds
            cells.append(f"{ratio:.2f}x" if ratio else "cannot")
        remarks = [f"{timing.gflops:,.1f} GFLOP/s"] if timing.gflops else []
        remarks += [f"copy {copy / 1e9:.1f}"] if copy else []
        remarks += ["host work left out"] if timing.untimed_host_work else []
        remarks += ["disturbed"] if timing.disturbed else []
        self._line(timing.name, label, cells, remark="; ".join(remarks))
        self._note(timing)

    def close(self) -> None:
        if self._peers:
            self._console.print("Ratios above 1x are faster than the peer.")
        for note, names in self._notes.items():
            self._console.print(f"{note}: {', '.join(names)}")
        self._console.print()

    def _note(self, timing: Timing) -> None:
        notes = [f"{peer} cannot do it ({why})" for peer, why in timing.missing_peers.items()]
        notes += [
            f"The copy by {c} did not run ({why})" for c, why in timing.missing_copies.items()
        ]
        if limit := timing.peers_held_to:
            unheld = timing.unheld_peers.items()
            notes += [f"{peer} cannot be held to {limit} ({why})" for peer, why in unheld]
        if timing.untimed_host_work:
            tensors = ", ".join(timing.untimed_host_work)
            notes.append(
                f"Only the launches of {timing.kernel} are timed, not its adapter's read and "
                f"write of {tensors}, so no mean counts it"
            )
        if timing.disturbed:
            notes.append("Threads had to wait for cores, so the figures may be far off")
        if timing.fits_cache and not timing.operations:
            notes.append("Small enough to be served in part by the cache")
        for note in notes:
            self._notes[note][timing.name] = None

    def _line(
        self, row: str, label: str, cells: Sequence[str], style: str = "", remark: str = ""
    ) -> None:
        if len(row) > self._widths[0]:
            self._console.print(row)
            row = ""
        widths = [9, 6, 7, 7, *map(len, self._peers)]
        columns = [row.ljust(self._widths[0]), label.ljust(self._widths[1])]
        columns += [cell.rjust(width) for cell, width in zip(cells, widths, strict=True)]
        self._console.print("  ".join([*columns, remark]).rstrip(), style=style)


def print_untimed(untimed: Untimed) -> None:
    console = plain_console()
    subject = " ".join(filter(None, [untimed.name, untimed.kernel]))
    console.print(
        f"{subject}{' on ' * bool(subject)}{untimed.backend}: not timed, "
        f"{untimed.outcome}: {untimed.message}",
        style="red" if untimed.outcome.failed else "",
    )
    if untimed.replay:
        console.print(f"  replay: {untimed.replay}")


def print_means(means: Sequence[Mean]) -> None:
    def cells(mean: Mean) -> list[str]:
        def shown(value: float | None) -> str:
            if value is None:
                return ""
            return f"{value:.0%}" if mean.is_share else f"{value:.2f}x"

        undecided = mean.mean_target and mean.met is None
        verdict = "needs all rows" if undecided else VERDICTS[mean.met]
        return [
            " on ".join(filter(None, [mean.kernel, mean.backend])),
            mean.measure if mean.is_share else f"against {mean.measure}",
            str(mean.rows),
            *map(shown, (mean.mean, mean.mean_target, mean.least, mean.least_target)),
            mean.least_row[:_WIDEST_NAME],
            ", ".join(filter(None, [verdict, "disturbed" * mean.disturbed])),
        ]

    if means := [mean for mean in means if mean.rows > 1 or mean.met is not None]:
        headings = ["", "", "rows", "geometric mean", "target", "worst", "target", "worst row", ""]
        print_table(headings, [cells(mean) for mean in means])

"""What exploring one kernel on one device has shown: an entry of `coverage` in `run.json`."""

from collections.abc import Iterator, Sequence

import attrs

_MOST_KERNELS, _MOST_RANGES = 6, 8  # in the terminal; the page has all


@attrs.frozen
class Coverage:
    kernel: str
    backend: str
    cases: list[str]
    """The ids of the cases that it added to the plan."""
    branches: int = 0
    reached: int = 0
    never_ran: dict[str, list[int]] = attrs.field(factory=dict)
    """By file, the lines that hold a branch that no case has reached."""
    unmeasured: list[str] = attrs.field(factory=list)
    """Why some code, or all, is not counted."""
    machine: str = ""

    @property
    def name(self) -> str:
        return exploration_name(self.kernel, self.backend)

    def described(self, most_ranges: int | None = None) -> str:
        parts = []
        if self.branches:
            whose = " of the adapter's" if self.unmeasured else " of"
            share = 100 * self.reached // self.branches
            parts.append(f"reached {self.reached}{whose} {self.branches} branches ({share}%)")
        places = [f"{file}:{r}" for file, lines in self.never_ran.items() for r in _ranges(lines)]
        if shown := places[:most_ranges]:
            more = f" and {len(places) - len(shown)} more" * (shown != places)
            parts.append(f"never ran: {', '.join(shown)}{more}")
        parts += [f"not measured: {reason}" for reason in self.unmeasured]
        return f"{self.kernel} on {self.backend}: {'; '.join(parts)}"


def exploration_name(kernel: str, target: str) -> str:
    return f"{kernel}[{target} paths]"


def coverage_lines(entries: Sequence[Coverage]) -> list[str]:
    """For the terminal: the kernels with the most branches left come first."""
    told = [entry for entry in entries if entry.branches or entry.unmeasured]
    told.sort(key=lambda entry: (entry.reached - entry.branches, entry.name))
    if len(told) <= _MOST_KERNELS:
        return [entry.described(_MOST_RANGES) for entry in told]
    reached, branches = sum(e.reached for e in told), sum(e.branches for e in told)
    line = f"reached {reached:,} of {branches:,} branches in all"
    unmeasured = sum(bool(entry.unmeasured) for entry in told)
    partly = f"not measured, or only the adapter: {unmeasured} of {len(told)} kernels and devices"
    gaps = [entry.described(_MOST_RANGES) for entry in told[:_MOST_KERNELS] if entry.never_ran]
    return [*[line] * bool(branches), *gaps, *[partly] * bool(unmeasured)]


def _ranges(lines: Sequence[int]) -> Iterator[str]:
    firsts = (line for line in lines if line - 1 not in lines)
    lasts = (line for line in lines if line + 1 not in lines)
    yield from (str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))

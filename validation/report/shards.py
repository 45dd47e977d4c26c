"""Which shards belong together. A round is one shard of each number, run as parts of one whole."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from kernelproof.validation.report.stored import RunInfo, Unreadable
from kernelproof.validation.session.options import listed

# Longer than a CI job waits for a runner, and shorter than the pause between two nights.
_LONGEST_PAUSE = 6 * 3600  # seconds


def newest_round(runs: Sequence[RunInfo]) -> list[RunInfo]:
    """The last round of these runs, given oldest first. A run without shards is a round.

    Last night's shards may agree with tonight's in all but their time, so a number that repeats
    starts a new round. A shard that is run again looks just the same, and starts one too.
    """
    members: list[RunInfo] = []
    for info in runs:
        members = [*members, info] if _joins(info, members) else [info]
    return members


def missing_shards(runs: Sequence[RunInfo], replaced: Mapping[str, Sequence[RunInfo]]) -> list[str]:
    """Several machines may each bring a round. `replaced` has, by id, a folder's earlier runs."""
    shards = sorted((i for i in runs if i.asked.part() != (1, 1)), key=lambda info: info.started)
    rounds: list[list[RunInfo]] = []
    for info in shards:
        if members := next((r for r in rounds if _joins(info, r)), None):
            members.append(info)
        else:
            rounds.append([info])
    missing: list[str] = []
    for members in rounds:
        earlier = [old for info in members for old in replaced.get(info.id, ())]
        current = newest_round(sorted(members + earlier, key=lambda info: info.started))
        missing += _gaps([info for info in members if info in current] or members[-1:], shards)
    return missing[:10]


def _gaps(members: Sequence[RunInfo], shards: Sequence[RunInfo]) -> Iterator[str]:
    last, present = members[-1], {info.asked.part() for info in members}
    _, count = last.asked.part()
    others = {info.asked.part(): info for info in shards}
    for number in range(1, count + 1):
        if (number, count) in present:
            continue
        gap = f"shard {number}/{count} is missing"
        if other := others.get((number, count)):
            differences = ", ".join(_differences(last, other))
            cause = f"differs in {differences}" if differences else "is of another round"
            gap += f" beside {last.id}; {other.id} {cause}"
        yield gap


def _joins(info: RunInfo, members: Sequence[RunInfo]) -> bool:
    """A run that cannot be read may have been any shard, so it takes whichever place is free."""
    readable = [run for run in (*members, info) if not isinstance(run, Unreadable)]
    if not (members and readable) or len(members) >= readable[0].asked.part()[1]:
        return False
    if _start(info) - max(_start(run) + run.seconds for run in members) > _LONGEST_PAUSE:
        return False
    return isinstance(info, Unreadable) or not any(
        info.asked.part() == run.asked.part() or _differences(info, run) for run in readable[:-1]
    )


def _start(info: RunInfo) -> float:
    return datetime.fromisoformat(info.started).timestamp()


def _differences(one: RunInfo, other: RunInfo) -> list[str]:
    own, others = _setting(one), _setting(other)
    differing = [name for name in own if own[name] != others[name]]
    return differing + one.other_code(other.versions | other.sources)


def _setting(info: RunInfo) -> dict[str, object]:
    asked = info.asked
    return {
        "the number of shards": asked.part()[1],
        "seed": info.seed,
        "tier": (asked.tier, asked.fuzz is None),
        "--budget": asked.budget is None,
        "--config": {*asked.config},
        "--op": {*listed(asked.op)},
        "--kernel": {*listed(asked.kernel)},
        "--backend": {*listed(asked.backend)},
        "--dataset": _paths(asked.dataset, info.folder),
        "the kernel files": _paths(asked.file, info.folder),
        "the command": info.command,
    }


def _paths(given: Sequence[str], folder: str) -> set[str]:
    """Each runner may have its checkout in another place."""
    root = folder or os.sep
    return {os.path.relpath(Path(root, path), root) for path in given}

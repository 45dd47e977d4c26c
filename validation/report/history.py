"""Finds runs. A history is a folder of runs, each in a folder named after its id."""

import contextlib
from operator import attrgetter
from pathlib import Path

from kernelproof.errors import UsageError
from kernelproof.validation.report.stored import (
    INFO,
    JUNIT,
    MARKDOWN,
    PAGE,
    RESULTS,
    RunInfo,
    read_info,
)

LATEST = "latest"


def runs_in(history: Path) -> dict[Path, RunInfo]:
    """Oldest first. One damaged run must not stop every later night, so it is passed over."""
    runs = {}
    for file in history.glob(f"*/{INFO}"):
        with contextlib.suppress(UsageError):
            info = read_info(file.parent)
            if info.id == file.parent.name and file.with_name(RESULTS).exists():
                runs[file.parent] = info
    return dict(sorted(runs.items(), key=lambda run: run[1].started))


def run_folders(given: str | Path) -> list[Path]:
    """What a path stands for: a run, the newest of a history, or all runs gathered in a folder."""
    folder = Path(given).resolve()
    if (folder / INFO).exists():
        return [folder]
    if runs := runs_in(folder):
        newest = {info.asked.part(): run for run, info in runs.items()}
        _, shards = [*runs.values()][-1].asked.part()
        return [run for part, run in sorted(newest.items()) if part[1] == shards]
    if gathered := sorted(file.parent for file in folder.glob(f"*/{INFO}")):
        return gathered
    cause = f"it holds no {INFO}" if folder.is_dir() else "there is no such folder"
    raise UsageError(f"{given} is not a stored run: {cause}")


def require_history(folder: Path) -> None:
    """A history's newest report goes at its top, where it must replace nothing else."""
    in_use = (folder / LATEST).is_symlink() or runs_in(folder)
    for name in [INFO] if in_use else [INFO, PAGE, JUNIT, MARKDOWN]:
        if (folder / name).exists():
            raise UsageError(f"{folder} is no history and holds {name}; name another folder")


def history_of(folder: Path | None, info: RunInfo) -> Path | None:
    return folder.parent if folder and folder.name == info.id else None


def earlier_runs(history: Path, info: RunInfo) -> dict[Path, RunInfo]:
    """The runs of the same kind before this one, of its tier and selection if there are any."""
    runs = runs_in(history).items()
    alike = {f: i for f, i in runs if i.started < info.started and _kind(i) == _kind(info)}
    for trait in (attrgetter("tier"), attrgetter("file", "op", "kernel", "backend")):
        alike = {f: i for f, i in alike.items() if trait(i.asked) == trait(info.asked)} or alike
    return alike


def previous_run(earlier: dict[Path, RunInfo]) -> Path | None:
    """A run that stopped early or ran nothing would hide what has gone missing since the last."""
    whole = [f for f, info in earlier.items() if info.finished and info.status != "nothing_ran"]
    return next(reversed(whole or [*earlier]), None)


def _kind(info: RunInfo) -> tuple[object, ...]:
    """Runs that differ in this were never meant to hold the same checks."""
    asked = info.asked
    return info.command == "verify", asked.part(), asked.fuzz is None, bool(asked.dataset)

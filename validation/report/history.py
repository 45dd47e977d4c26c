"""Finds runs. A history is a folder of runs, each in a folder named after its id."""

import contextlib
import re
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path

from kernelproof.errors import UsageError
from kernelproof.validation.report import stored
from kernelproof.validation.report.shards import newest_round
from kernelproof.validation.report.stored import INFO, Run, RunInfo, Unreadable, read_info, read_run

LATEST, EARLIER = "latest", "earlier"
_ID = re.compile(r"(\d{4})(\d\d)(\d\d)-(\d\d)(\d\d)(\d\d)-[0-9a-f]{6}")


def runs_in(history: Path) -> dict[Path, RunInfo]:
    """Those that can be read, oldest first."""
    runs = _all_runs(history).items()
    return {folder: info for folder, info in runs if not isinstance(info, Unreadable)}


def newest_runs(history: Path) -> list[Path]:
    """The newest run, or the newest round of shards. A damaged run counts like any other."""
    return [history / info.id for info in newest_round([*_all_runs(history).values()])]


def run_folders(given: str | Path) -> list[Path]:
    """What a path stands for: a run, the newest of a history, or all runs gathered in a folder."""
    folder = Path(given).resolve()
    if _holds_run(folder):
        return [folder]
    if runs := newest_runs(folder) or sorted(filter(_holds_run, folder.glob("*"))):
        return runs
    if _ID.fullmatch(folder.name) and folder.is_dir():  # a run that stopped before it wrote a file
        return [folder]
    cause = f"it holds no {INFO}" if folder.is_dir() else "there is no such folder"
    raise UsageError(f"{given} is not a stored run: {cause}")


def salvaged_run(folder: Path) -> Run:
    """The run or, if it cannot be read, an incomplete one that says why."""
    try:
        return read_run(folder)
    except UsageError as error:
        return Run(_unreadable(folder, error), [], folder)


def require_history(folder: Path) -> None:
    """A history's newest report goes at its top, where it must replace nothing else."""
    in_use = (folder / LATEST).is_symlink() or _all_runs(folder)
    for name in [INFO] if in_use else [INFO, stored.PAGE, stored.JUNIT, stored.MARKDOWN]:
        if (folder / name).exists():
            raise UsageError(f"{folder} is no history and holds {name}; name another folder")


def history_of(folder: Path | None, info: RunInfo) -> Path | None:
    return folder.parent if folder and folder.name == info.id else None


def earlier_runs(history: Path, info: RunInfo) -> dict[Path, RunInfo]:
    """The runs of the same kind before this one, of its tier and selection if there are any."""
    runs = [] if isinstance(info, Unreadable) else runs_in(history).items()
    alike = {f: i for f, i in runs if i.started < info.started and _kind(i) == _kind(info)}
    for trait in (attrgetter("tier"), attrgetter("file", "op", "kernel", "backend")):
        alike = {f: i for f, i in alike.items() if trait(i.asked) == trait(info.asked)} or alike
    return alike


def previous_run(history: Path, info: RunInfo) -> Run | None:
    """The last finished run that ran checks. Any other would hide the checks that are gone."""
    earlier = earlier_runs(history, info)
    for folder, old in reversed(earlier.items()):
        ran = old.finished and old.status != "nothing_ran"
        if ran and (run := salvaged_run(folder)).info.finished:
            return run
    return salvaged_run([*earlier][-1]) if earlier else None


def _all_runs(history: Path) -> dict[Path, RunInfo]:
    runs = {}
    for folder in filter(Path.is_dir, history.glob("*")):
        try:
            info = read_info(folder)
            if not (folder / stored.RESULTS).exists():
                raise UsageError(f"{folder / stored.RESULTS} is missing")
        except UsageError as error:
            info = _unreadable(folder, error)
        if info.id == folder.name:
            runs[folder] = info
    return dict(sorted(runs.items(), key=lambda run: run[1].started))


def _unreadable(folder: Path, error: UsageError) -> Unreadable:
    """Only the folder's name is left to tell when the run started, and only to the second."""
    run_id, started = "", datetime.now(UTC).isoformat()
    if named := _ID.fullmatch(folder.name):
        run_id, started = folder.name, "{}-{}-{}T{}:{}:{}".format(*named.groups())
        latest = folder.with_name(LATEST).resolve().name
        superseded = _ID.fullmatch(latest) and latest != run_id
        started += ".000000+00:00" if superseded else ".999999+00:00"
    with contextlib.suppress(UsageError):
        info = read_info(folder)
        run_id, started = info.id, info.started
    problems = [str(error)]
    return Unreadable(id=run_id, started=started, seed=0, problems=problems, **stored.NO_HARDWARE)


def _holds_run(folder: Path) -> bool:
    return (folder / INFO).exists() or (folder / stored.RESULTS).exists()


def _kind(info: RunInfo) -> tuple[object, ...]:
    """Runs that differ in this were never meant to hold the same checks."""
    asked = info.asked
    narrowed = asked.part(), asked.budget is None, asked.config
    return info.command == "verify", *narrowed, asked.fuzz is None, bool(asked.dataset)

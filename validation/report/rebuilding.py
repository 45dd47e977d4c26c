"""`kernelproof report`: reports from stored runs."""

from collections.abc import Callable, Sequence
from pathlib import Path

from kernelproof.errors import UsageError
from kernelproof.validation.report.documents import replace_file
from kernelproof.validation.report.history import run_folders, salvaged_run
from kernelproof.validation.report.model import Report, baseline_of
from kernelproof.validation.report.publishing import FORMS, homes, publish
from kernelproof.validation.report.stored import PAGE, Run, read_run


def rebuild(
    folders: Sequence[str], baseline: Sequence[str], out: Path | None, needs_baseline: bool
) -> tuple[Report, Path]:
    """Write the report, and tell where it is."""
    runs = _read(folders, salvaged_run)
    places = [out] if out else _own_places(runs)
    report = Report(runs, _read(baseline, read_run) or baseline_of(runs), whole=True)
    comparable = report.baseline or report.histories or report.conclusion.kind == "incomplete"
    if needs_baseline and not comparable:
        raise UsageError("--fail-on regression needs a --baseline DIR, or a history folder")
    try:
        return report, _write(report, places)
    except OSError as error:
        raise UsageError(f"cannot write to {places[-1]}: {error.strerror}") from None


def _read(given: Sequence[str], read: Callable[[Path], Run]) -> list[Run]:
    """A run that is named twice, or whose copy is, counts once."""
    runs: list[Run] = []
    for run in (read(folder) for path in given for folder in run_folders(path)):
        if not any((run.info, run.entries) == (other.info, other.entries) for other in runs):
            runs.append(run)
    return runs


def _own_places(runs: Sequence[Run]) -> list[Path]:
    """Several runs have a place in common only as the newest shards of one history."""
    shared = [place for place in homes(runs[0]) if all(place in homes(run) for run in runs[1:])]
    if not shared:
        raise UsageError(f"say with -o OUT where the report of these {len(runs)} runs should go")
    return shared


def _write(report: Report, places: Sequence[Path]) -> Path:
    out = places[-1]
    for name, form in FORMS.items():
        if out.suffix.lower() == Path(name).suffix and not out.is_dir():
            out.parent.mkdir(parents=True, exist_ok=True)
            replace_file(out, form(report).encode())
            return out
    publish(report, places)
    return out / PAGE

"""`kernelproof report`: reports from stored runs."""

from collections.abc import Sequence
from pathlib import Path

from kernelproof.errors import UsageError
from kernelproof.validation.report.documents import replace_file
from kernelproof.validation.report.history import history_of, run_folders
from kernelproof.validation.report.model import Report, baseline_of
from kernelproof.validation.report.publishing import FORMS, homes, publish
from kernelproof.validation.report.stored import PAGE, Run, read_run


def rebuild(
    folders: Sequence[str], baseline: Sequence[str], out: Path | None, needs_baseline: bool
) -> tuple[Report, Path]:
    """Write the report, and tell where it is."""
    runs = _read(folders)
    if not out and len(runs) > 1:
        raise UsageError(f"say with -o OUT where the report of these {len(runs)} runs should go")
    before = _read(baseline) or baseline_of(runs)
    if needs_baseline and not before and not any(history_of(r.folder, r.info) for r in runs):
        raise UsageError("--fail-on regression needs a --baseline DIR, or a history folder")
    report = Report(runs, before, whole=True)
    try:
        return report, _write(report, [out] if out else homes(runs[0]))
    except OSError as error:
        raise UsageError(f"cannot write to {out or runs[0].folder}: {error.strerror}") from None


def _read(given: Sequence[str]) -> list[Run]:
    """A run that is named twice, or whose copy is, counts once."""
    runs: list[Run] = []
    for run in (read_run(folder) for path in given for folder in run_folders(path)):
        if not any((run.info, run.entries) == (other.info, other.entries) for other in runs):
            runs.append(run)
    return runs


def _write(report: Report, places: Sequence[Path]) -> Path:
    out = places[-1]
    for name, form in FORMS.items():
        if out.suffix.lower() == Path(name).suffix and not out.is_dir():
            out.parent.mkdir(parents=True, exist_ok=True)
            replace_file(out, form(report).encode())
            return out
    publish(report, places)
    return out / PAGE

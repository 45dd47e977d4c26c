"""Keeps the failures of a run as a dataset."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from kernelproof.fixtures.files.saving import save_cases
from kernelproof.validation.diagnose.findings import findings
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.results import Result

_FUZZING_DEFAULT = "kernelproof-failures.toml"


def save_path(options: Options) -> Path | None:
    """What a random search finds is kept unasked, since it may not be found again."""
    name = options.save or (_FUZZING_DEFAULT if options.fuzz else None)
    return Path(name) if name else None


def save_failures(results: Sequence[Result], options: Options) -> list[str]:
    """Save the case that each finding shows. Returns the lines to show."""
    path = save_path(options)
    failures = [result for result in results if result.outcome.failed]
    if not (path and failures):
        return []
    ids = [finding.detail.case for finding in findings(results)]
    seed = failures[0].seed
    added = save_cases(path, ids, f"failed with --seed {seed}")
    flags = f"--dataset {shlex.quote(str(path))}" + f" --seed {seed}" * bool(seed)
    return [f"added {added} new failing case(s) to {path}; check them with {flags}"]

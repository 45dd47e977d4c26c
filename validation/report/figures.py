"""The figures that `kernelproof bench` and `kernelproof mutate` leave in a run's folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import attrs

from kernelproof.errors import UsageError
from kernelproof.validation.report.documents import BENCH_FORMAT, MUTATION_FORMAT, document
from kernelproof.validation.report.stored import BENCHMARKS, MUTATION

_REMARKS = {"untimed_host_work": " (host work left out)", "disturbed": " (disturbed)"}


@attrs.frozen
class Benchmark:
    name: str
    kernel: str
    backend: str
    seconds: float | None
    bandwidth_share: float | None
    peers: dict[str, float]


@attrs.define
class Figures:
    benchmarks: list[Benchmark] = attrs.field(factory=list)
    killed: int = 0
    survived: int = 0
    mutation_finished: bool = True
    survivors: list[tuple[str, int, str]] = attrs.field(factory=list)
    """The file, line and diff of each."""
    errors: list[str] = attrs.field(factory=list)
    """A file that cannot be read must not cost the run its report."""


def read_figures(folders: Iterable[Path]) -> Figures:
    figures = Figures()
    for folder in folders:
        for name, version, add in _READERS:
            try:
                if (folder / name).exists():
                    with document(folder / name, version) as content:
                        add(figures, content)
            except UsageError as error:
                figures.errors.append(str(error))
    return figures


def _add_benchmarks(figures: Figures, content: dict[str, Any]) -> None:
    figures.benchmarks += [
        Benchmark(
            row["name"] + "".join(text for key, text in _REMARKS.items() if row.get(key)),
            row.get("kernel", ""),
            row["backend"],
            row["seconds"],
            row.get("bandwidth_share"),
            {name: seconds for name, seconds in row.get("peers", {}).items() if seconds},
        )
        for row in content["rows"]
    ]


def _add_mutants(figures: Figures, content: dict[str, Any]) -> None:
    killed, survived = content["killed"], content["survived"]
    figures.survivors += [(m["file"], m["line"], m["diff"]) for m in content["survivors"]]
    figures.killed += killed
    figures.survived += survived
    figures.mutation_finished &= content.get("finished", True)


_READERS = (BENCHMARKS, BENCH_FORMAT, _add_benchmarks), (MUTATION, MUTATION_FORMAT, _add_mutants)

"""The figures that `kernelproof bench` and `kernelproof mutate` leave in a run's folder."""

from collections.abc import Iterable
from pathlib import Path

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


@attrs.frozen
class Survivor:
    place: str
    diff: str


@attrs.define
class Figures:
    benchmarks: list[Benchmark] = attrs.field(factory=list)
    killed: int = 0
    survived: int = 0
    mutation_finished: bool = True
    survivors: list[Survivor] = attrs.field(factory=list)
    errors: list[str] = attrs.field(factory=list)
    """A file that cannot be read must not cost the run its report."""


def read_figures(folders: Iterable[Path]) -> Figures:
    figures = Figures()
    for folder in folders:
        for name, add in ((BENCHMARKS, _add_benchmarks), (MUTATION, _add_mutants)):
            try:
                if (folder / name).exists():
                    add(figures, folder / name)
            except UsageError as error:
                figures.errors.append(str(error))
    return figures


def _add_benchmarks(figures: Figures, path: Path) -> None:
    with document(path, BENCH_FORMAT) as content:
        figures.benchmarks += [
            Benchmark(
                str(row["name"]) + "".join(text for key, text in _REMARKS.items() if row.get(key)),
                str(row.get("kernel", "")),
                str(row["backend"]),
                _number(row["seconds"]),
                _number(row.get("bandwidth_share")),
                {name: float(s) for name, s in row.get("peers", {}).items() if s is not None},
            )
            for row in content["rows"]
        ]


def _add_mutants(figures: Figures, path: Path) -> None:
    with document(path, MUTATION_FORMAT) as content:
        killed, survived = int(content["killed"]), int(content["survived"])
        figures.survivors += [
            Survivor(f"{mutant['file']}:{mutant['line']}", str(mutant["diff"]))
            for mutant in content["survivors"]
        ]
        figures.killed += killed
        figures.survived += survived
        figures.mutation_finished &= bool(content.get("finished", True))


_number = attrs.converters.optional(float)

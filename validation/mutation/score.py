"""What a campaign has found so far, as JSON and as text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import attrs

from kernelproof.validation.mutation.mutants import Mutant
from kernelproof.validation.mutation.trials import MutantStatus, TrialResult
from kernelproof.validation.report.documents import MUTATION_FORMAT, document, save_figures
from kernelproof.validation.session.plan import Check


@attrs.define
class Score:
    checks: Sequence[Check]
    tier: str
    seed: int
    candidates: int = 0
    never_built: int = 0
    """The mutants that are no candidates, since no launch reaches their line."""
    finished: bool = False
    results: dict[Mutant, TrialResult] = attrs.field(factory=dict)
    """Until the campaign has finished, a survivor may yet be killed."""

    @property
    def counts(self) -> Counter[MutantStatus]:
        return Counter(result.status for result in self.results.values())

    @property
    def counted(self) -> int:
        return self.counts[MutantStatus.KILLED] + self.counts[MutantStatus.SURVIVED]

    def save(self, path: Path | None) -> None:
        contents = {
            "finished": self.finished,
            "tier": self.tier,
            "seed": self.seed,
            "backends": sorted({check.target for check in self.checks}),
            "checks": len(self.checks),
            "candidates": self.candidates,
            "never_built": self.never_built,
            **{status.value: self.counts[status] for status in MutantStatus},
            "survivors": self._listed(MutantStatus.SURVIVED),
            "kills": self._listed(MutantStatus.KILLED),
        }
        save_figures(path, MUTATION_FORMAT, contents)

    def lines(self) -> Iterator[str]:
        for survivor in self._listed(MutantStatus.SURVIVED):
            yield "{file}:{line}: survived ({kind})\n{diff}\n".format(**survivor)
        counts = self.counts
        yield (
            f"tried {len(self.results):,} of {self.candidates:,} mutants; not counted: "
            f"{counts[MutantStatus.NOT_COMPILED]:,} did not compile, "
            f"{counts[MutantStatus.SAME_CODE]:,} gave the same code"
        )
        if self.never_built:
            yield f"{self.never_built:,} more lie in code that no case builds or calls here"
        if self.counted:
            killed, survived = counts[MutantStatus.KILLED], counts[MutantStatus.SURVIVED]
            share = killed * 1000 // self.counted / 10  # never rounded up to 100
            yield f"{killed:,} killed, {survived:,} survived: {share}%"

    def _listed(self, status: MutantStatus) -> list[dict[str, Any]]:
        mutants = [mutant for mutant, result in self.results.items() if result.status is status]
        return [*map(self._described, sorted(mutants, key=attrgetter("file", "line", "edit")))]

    def _described(self, mutant: Mutant) -> dict[str, Any]:
        where, result = {"file": mutant.file, "line": mutant.line}, self.results[mutant]
        described = where | {"kind": mutant.edit.kind, "diff": mutant.diff}
        if result.check is None:
            return described
        return described | {"outcome": result.outcome, "check": self.checks[result.check].name}


def survivors_in(path: Path) -> set[tuple[str, str]]:
    """Each survivor's file and diff, which still identify it when lines have moved."""
    with document(path, MUTATION_FORMAT) as content:
        return {(mutant["file"], mutant["diff"]) for mutant in content["survivors"]}

"""What a campaign has found so far, as JSON and as text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from kernelproof.validation.mutation.mutants import Mutant
from kernelproof.validation.mutation.trials import Ending, Fate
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
    endings: dict[Mutant, Ending] = attrs.field(factory=dict)
    """Until the campaign has finished, a survivor may yet be killed."""

    @property
    def fates(self) -> Counter[Fate]:
        return Counter(ending.fate for ending in self.endings.values())

    @property
    def counted(self) -> int:
        return self.fates[Fate.KILLED] + self.fates[Fate.SURVIVED]

    def save(self, path: Path | None) -> None:
        save_figures(path, MUTATION_FORMAT, self._to_json())

    def _to_json(self) -> dict[str, Any]:
        kills = [
            _described(mutant)
            | {"outcome": ending.outcome, "check": self.checks[ending.check].name}
            for mutant, ending in self._by_place(Fate.KILLED)
            if ending.check is not None
        ]
        return {
            "finished": self.finished,
            "tier": self.tier,
            "seed": self.seed,
            "backends": sorted({check.target for check in self.checks}),
            "checks": len(self.checks),
            "candidates": self.candidates,
            "never_built": self.never_built,
            **{fate.value: self.fates[fate] for fate in Fate},
            "survivors": [_described(mutant) for mutant, _ in self._by_place(Fate.SURVIVED)],
            "kills": kills,
        }

    def lines(self) -> Iterator[str]:
        for mutant, _ in self._by_place(Fate.SURVIVED):
            yield f"{mutant.file}:{mutant.line}: survived ({mutant.edit.kind})\n{mutant.diff}\n"
        fates = self.fates
        yield (
            f"tried {len(self.endings):,} of {self.candidates:,} mutants; not counted: "
            f"{fates[Fate.NOT_COMPILED]:,} did not compile, "
            f"{fates[Fate.SAME_CODE]:,} gave the same code"
        )
        if self.never_built:
            yield f"{self.never_built:,} more lie in code that no case builds or calls here"
        if self.counted:
            share = fates[Fate.KILLED] * 1000 // self.counted / 10  # never rounded up to 100
            yield f"{fates[Fate.KILLED]:,} killed, {fates[Fate.SURVIVED]:,} survived: {share}%"

    def _by_place(self, fate: Fate) -> list[tuple[Mutant, Ending]]:
        chosen = [
            (mutant, ending) for mutant, ending in self.endings.items() if ending.fate is fate
        ]
        return sorted(chosen, key=lambda pair: (pair[0].file, pair[0].line, pair[0].edit))


def _described(mutant: Mutant) -> dict[str, Any]:
    return {
        "file": mutant.file,
        "line": mutant.line,
        "kind": mutant.edit.kind,
        "diff": mutant.diff,
    }


def survivors_in(path: Path) -> set[tuple[str, str]]:
    """By file and diff, which still hold when lines have moved."""
    with document(path, MUTATION_FORMAT) as content:
        return {(str(mutant["file"]), str(mutant["diff"])) for mutant in content["survivors"]}

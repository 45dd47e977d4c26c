"""What one check has found, before it is put into a result."""

from typing import Any

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.faults import Breach
from kernelproof.outcomes import Level, Outcome, Skip
from kernelproof.reference.bounds.statistics import StatisticalFailure
from kernelproof.validation.check.mismatch import Mismatch
from kernelproof.validation.session.clues import Clue
from kernelproof.validation.session.results import Result


@attrs.frozen
class Verdict:
    outcome: Outcome
    message: str = ""
    mismatch: Mismatch | None = None
    """The wrong elements; of several pieces or outputs, the first that is gravely wrong."""
    statistical: StatisticalFailure | None = None
    """The test that the errors failed together, though no element is wrong."""
    bound_used: float | None = None
    weak: bool = False
    """Whether an output of zeros would have passed."""
    level: Level | None = None
    partial: bool = False
    """Whether part of an output had to stay as it was."""
    clues: tuple[Clue, ...] = ()
    """What further runs have shown about the cause."""
    breach: Breach | None = None
    signal: int | None = None
    """The one that ended the worker."""
    origin: str = ""
    skip: Skip | None = None
    variant: str = ""
    printed: str = ""
    configurations: tuple[str, ...] = ()
    passed_over: dict[str, str] = attrs.field(factory=dict)

    @property
    def gravity(self) -> float | None:
        if self.outcome is not Outcome.MISMATCH:
            return None
        if self.mismatch:
            return self.mismatch.gravity
        return 0.0 if self.statistical else None  # a result of the wrong shape has no size of error

    @property
    def output(self) -> int:
        return self.mismatch.output if self.mismatch and self.outcome is Outcome.MISMATCH else 0

    def as_result(self, case: Case, declared: Kernel | None, **circumstances: Any) -> Result:
        return Result(
            case=case.id,
            op=case.op.name,
            dtype=case.dtype.value,
            outcome=self.outcome,
            message=self.message,
            origin=self.origin,
            gravity=self.gravity,
            output=self.output,
            skip=self.skip,
            variant=self.variant,
            bound_used=self.bound_used,
            weak=self.weak,
            estimated=case.op.estimated,
            level=self.level,
            tolerance=declared.facts.get("tolerance") if declared else None,
            printed=self.printed,
            configurations=list(self.configurations),
            passed_over=self.passed_over,
            **circumstances,
        )

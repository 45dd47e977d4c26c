"""A case with its inputs, and what the reference and the oracle make of them."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, lru_cache

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.case import Case
from kernelproof.dtypes import Array
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.reference.bounds.expected import Expected
from kernelproof.tensors import Tensor
from kernelproof.validation.check import cutting
from kernelproof.validation.check.defining import OpDefinition, definition_of
from kernelproof.validation.check.mismatch import Mismatch
from kernelproof.validation.check.parallel import in_parallel
from kernelproof.validation.check.piece import Piece
from kernelproof.validation.check.verdict import Verdict

# torch's own F64 square root is not always correctly rounded.
EXACT = Arithmetic(nan="propagate", ulp=(("div", "F64", 2.5), ("sqrt", "F64", 3)))
"""The arithmetic under which the reference's value is the op's definition."""
_KEPT_ELEMENTS = 1 << 24  # the legal results of such a case take a few hundred megabytes
_MANY_OPERATIONS = 1 << 29  # a case with more is worth all cores, however few its elements


class PreparedCase:
    is_large = False
    """Whether it is screened tile by tile after a run, in place of keeping its legal results."""

    def __init__(self, case: Case, inputs: Sequence[Tensor]) -> None:
        self.case = case
        self.whole = Piece(case.op, tuple(inputs), case.outputs)
        self.definition = definition_of(case.op)
        self.values = None if case.data else case.values
        self.pieces = [self.whole]
        if self.whole.size > cutting.PIECE_ELEMENTS:
            self.pieces = self.cutter.pieces(self.whole)
        self.is_large = not case.op.estimated and (
            self.whole.size > cutting.PIECE_ELEMENTS
            or (case.op.operation_count(*case.tensors) or 0) > _MANY_OPERATIONS
        )
        self.vouched: set[int] = set()
        """The numbers of the pieces on which the oracle was seen to agree."""
        self.passes: dict[tuple[Arithmetic, int], Verdict] = {}
        """By the outputs' checksum, since many runs, kernels and devices give the same bits."""
        self._kept: dict[Arithmetic, dict[int, tuple[Expected, ...]]] = {}

    @cached_property
    def cutter(self) -> cutting.Cutter:
        return cutting.Cutter(self.definition, self.case)

    def expectations(
        self, arithmetic: Arithmetic, numbers: Sequence[int] | None = None
    ) -> Iterator[tuple[Piece, int, Expected]]:
        """The legal results for each output of each piece, or of those with these numbers."""
        numbers = range(len(self.pieces)) if numbers is None else numbers
        if len(self.pieces) > 1 and arithmetic not in self._kept:
            self._kept.clear()
        kept = self._kept.setdefault(arithmetic, {})

        def expected(number: int) -> tuple[Expected, ...]:
            piece = self.pieces[number]
            return kept.get(number) or self.definition.expected(piece, arithmetic, self.values)

        results = (in_parallel if self.is_large else map)(expected, numbers)
        for number, outputs in zip(numbers, results, strict=True):
            if len(self.pieces) == 1 or self.case.size <= _KEPT_ELEMENTS:
                kept[number] = outputs
            piece = self.pieces[number]
            for index, output in enumerate(outputs):
                yield attrs.evolve(piece, output=index) if index else piece, index, output

    def blank_outputs(self) -> list[Array]:
        return [np.empty(spec.shape, spec.dtype.storage) for spec in self.case.outputs]

    def by_oracle(self, piece: Piece) -> list[Array]:
        from kernelproof.validation.oracle.evaluation import evaluate  # torch takes seconds

        assert self.definition.oracle
        return evaluate(self.definition.oracle, piece.op, piece.inputs, piece.outputs)

    @cached_property
    def dispute(self) -> str | None:
        """How the oracle contradicts the reference, if it does."""
        if self.definition.oracle is None:
            return None
        numbers = [number for number in range(len(self.pieces)) if number not in self.vouched]
        # What a kernel was held against mostly shows that the two agree, at no further cost.
        at_hand = next(iter(self._kept.values()), {})

        def dispute(number: int) -> str | None:
            piece = self.pieces[number]
            results = self.by_oracle(piece)
            if number in at_hand and not any(map(np.any, differences(at_hand[number], results))):
                return None
            return self.contradiction(piece, results)

        with self.oracle_on_threads() if self.is_large else nullcontext():
            disputes = (in_parallel if self.is_large else map)(dispute, numbers)
            return next(filter(None, disputes), None)

    def contradiction(self, piece: Piece, results: Sequence[Array]) -> str | None:
        """What is wrong, by the reference, with these results of the oracle."""
        for index, expected in enumerate(self.definition.expected(piece, EXACT, self.values)):
            result = results[index]
            if result.shape != expected.value.shape:
                return f"the oracle gives shape {result.shape}, not {expected.value.shape}"
            with np.errstate(all="ignore"):
                wrong = expected.wrong(result)
            if wrong.any():
                found = Mismatch(attrs.evolve(piece, output=index), index, expected, result, wrong)
                return f"by the reference, the oracle is wrong: {found.first()}"
        return None

    @property
    def awaits_oracle(self) -> bool:
        return self.definition.oracle is not None and "dispute" not in vars(self)

    def oracle_on_threads(self) -> AbstractContextManager[None]:
        """torch's number of threads is one setting for all of ours, so it is set before them."""
        if not self.awaits_oracle:
            return nullcontext()
        from kernelproof.validation.oracle.evaluation import one_thread

        return one_thread()


def differences(expected: Sequence[Expected], results: Sequence[Array]) -> list[Array]:
    """For each output, where the oracle does not give the reference's own value."""
    pairs = zip(expected, results, strict=True)
    with np.errstate(all="ignore"):
        return [e.differs(r) if r.shape == e.value.shape else np.ones((), bool) for e, r in pairs]


def prepare(case: Case, seed: int) -> PreparedCase:
    return _prepare(case, seed, definition_of(case.op))  # a notebook may define an op anew


@lru_cache(maxsize=1)  # the checks of one case follow one another
def _prepare(case: Case, seed: int, _definition: OpDefinition) -> PreparedCase:
    return PreparedCase(case, inputs_of(case, seed, in_parallel))

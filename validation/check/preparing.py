"""A case with its inputs, and what the reference and the oracle make of them."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.case import Case
from kernelproof.dtypes import Array
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.reference.bounds.expected import Expected
from kernelproof.tensors import Tensor
from kernelproof.validation.check.cutting import pieces_of
from kernelproof.validation.check.defining import OpDefinition, definition_of
from kernelproof.validation.check.mismatch import Mismatch
from kernelproof.validation.check.piece import Piece

# torch's own F64 square root is not always correctly rounded.
EXACT = Arithmetic(nan="propagate", ulp=(("div", "F64", 2.5), ("sqrt", "F64", 3)))
"""The arithmetic under which the reference's value is the op's definition."""
_PIECE_ELEMENTS = 1 << 21  # a bound takes a few dozen float64 arrays of a piece's size
_KEPT_ELEMENTS = 10_000_000  # the legal results of such a case take a few hundred megabytes


class PreparedCase:
    def __init__(self, case: Case, inputs: Sequence[Tensor]) -> None:
        self.case = case
        self.whole = Piece(case.op, tuple(inputs), case.outputs)
        self.definition = definition_of(case.op)
        self.pieces = pieces_of(self.definition, case, self.whole, _PIECE_ELEMENTS)
        self._kept: dict[Arithmetic, dict[int, tuple[Expected, ...]]] = {}

    def expectations(self, arithmetic: Arithmetic) -> Iterator[tuple[Piece, int, Expected]]:
        """For each piece and each output, the legal results."""
        values = None if self.case.data else self.case.values
        if len(self.pieces) > 1 and arithmetic not in self._kept:
            self._kept.clear()
        kept = self._kept.setdefault(arithmetic, {})
        for number, piece in enumerate(self.pieces):
            expected = kept.get(number) or self.definition.expected(piece, arithmetic, values)
            if len(self.pieces) == 1 or self.case.size <= _KEPT_ELEMENTS:
                kept[number] = expected
            for index, output in enumerate(expected):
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
        results: list[Array] = []
        for piece, index, expected in self.expectations(EXACT):
            results = results if index else self.by_oracle(piece)
            if results[index].shape != expected.value.shape:
                return f"the oracle gives shape {results[index].shape}, not {expected.value.shape}"
            with np.errstate(all="ignore"):
                wrong = ~(expected.admits(results[index]) | expected.untouched)
            if wrong.any():
                mismatch = Mismatch(piece, index, expected, results[index], wrong)
                return f"by the reference, the oracle is wrong: {mismatch.first()}"
        return None


def prepare(case: Case, seed: int) -> PreparedCase:
    return _prepare(case, seed, definition_of(case.op))  # a notebook may define an op anew


@lru_cache(maxsize=1)  # the checks of one case follow one another
def _prepare(case: Case, seed: int, _definition: OpDefinition) -> PreparedCase:
    return PreparedCase(case, inputs_of(case, seed))

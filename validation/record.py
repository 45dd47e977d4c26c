"""Everything that the framework knows about an op, in one record."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.errors import UsageError, unknown
from kernelproof.fixtures.combinators import Rows
from kernelproof.fixtures.draft import Draft
from kernelproof.fixtures.fitting import CaseSource, draft_as_written
from kernelproof.ops.base import Op
from kernelproof.reference.calculator import Calculator
from kernelproof.reference.expected import Expected
from kernelproof.reference.interval import Interval
from kernelproof.tensors import TensorSpec, as_stored
from kernelproof.validation import ops
from kernelproof.validation.options import TIERS
from kernelproof.validation.question import Halves, Question


@attrs.frozen(eq=False)
class OpRecord:
    op: type[Op]
    reference: Callable[..., Any]
    oracle: Callable[..., Any] | None
    source: CaseSource
    invalid: Sequence[tuple[str, str]]
    halve: Callable[[Question], Halves] | None
    rivals: Mapping[str, Callable[..., Any]]

    def expected(
        self, question: Question, arithmetic: Arithmetic, values: str | None = None
    ) -> tuple[Expected, ...]:
        """The legal outputs. `values` is the generator that the inputs came from, if any."""
        calc = Calculator(arithmetic, question.inputs[0].dtype, values)
        with np.errstate(all="ignore"):
            results = self.reference(calc, question.op, *question.inputs, *question.outputs)
            results = results if isinstance(results, tuple) else (results,)
            shapes = [np.shape(r.value) if isinstance(r, Expected) else r.shape for r in results]
            if shapes != [spec.shape for spec in question.outputs]:
                raise UsageError(
                    f"the reference of {self.op.name} gives shapes {shapes}, "
                    f"but its outputs are {[spec.shape for spec in question.outputs]}"
                )
            return tuple(map(_as_expected, [calc] * len(results), results, question.outputs))


def _as_expected(calc: Calculator, result: Any, output: TensorSpec) -> Expected:
    if isinstance(result, Expected):
        return result
    if isinstance(result, Interval):
        return calc.store(result, output)
    return calc.copy(as_stored(result, output.dtype), output.dtype)


_RECORDS: dict[str, OpRecord] = {}


def define_op(
    op: type[Op],
    *,
    reference: Callable[..., Any],
    cases: Rows | Mapping[str, Rows],
    oracle: Callable[..., Any] | None = None,
    draft: Callable[[Draft], None] = draft_as_written,
    invalid: Iterable[tuple[str, str]] = (),
    halve: Callable[[Question], Halves] | None = None,
    rivals: Mapping[str, Callable[..., Any]] | None = None,
) -> None:
    """Make an op known, so that kernels can be checked against it.

    Args:
        reference: `reference(calc, op, *inputs, *outputs)` gives, for each output, an interval from
            `calc` or an array of stored values that must match exactly.
        cases: rows of dataset fields, or such rows by the tier that adds them.
        oracle: `oracle(op, *inputs)` does the same work in torch, on real values in float64.
        draft: completes a case from a row of hints, where rows are not whole cases.
        invalid: pairs of a case id without the op's name and a part of the error it must raise.
        halve: cuts a large case in two, so that judging it takes little memory.
        rivals: wrong definitions by the words that describe them, for the diagnosis.
    """
    by_tier = isinstance(cases, Mapping) and "shape" not in cases
    rows: Any = cases if by_tier else {"precommit": cases}
    for tier in rows:
        if tier not in TIERS:
            raise UsageError(unknown("tier", tier, TIERS))
    source = CaseSource(rows, draft)
    _RECORDS[op.name] = OpRecord(op, reference, oracle, source, tuple(invalid), halve, rivals or {})


@cache
def built_in_ops() -> tuple[str, ...]:
    names = tuple(module.name for module in pkgutil.iter_modules(ops.__path__))
    for name in names:
        importlib.import_module(f"{ops.__name__}.{name}")
    return names


def record_of(op: Op | type[Op]) -> OpRecord:
    built_in_ops()
    if op.name not in _RECORDS:
        raise UsageError(f"the op {op.name} has no reference; give it one with kp.define_op")
    return _RECORDS[op.name]

"""Everything that the framework knows about an op, in one record."""

import importlib
import pkgutil
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import attrs

from kernelproof.arithmetic import Arithmetic
from kernelproof.case import FIELDS, Case
from kernelproof.errors import InvalidConfiguration, UsageError, unknown
from kernelproof.fixtures.combinators import Rows, as_dataset
from kernelproof.fixtures.draft import Draft
from kernelproof.fixtures.fitting import CaseSource
from kernelproof.fixtures.written import draft_as_written
from kernelproof.op import Op, is_built_in_name
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.validation import ops
from kernelproof.validation.check.definitions import by_reference, guarded_oracle
from kernelproof.validation.check.question import Halves, Question
from kernelproof.validation.session.options import TIERS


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
        return by_reference(self.reference, calc, question)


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
        reference: `reference(calc, op, *inputs, *outputs)` gives, for each output, a result of
            `calc` or, for an integer or quantized type, an array of the exact stored values.
        cases: rows of dataset fields, or such rows by the tier that adds them.
        oracle: `oracle(op, *inputs)` does the same work in torch, on real values in float64.
        draft: completes a case from a row of hints, where rows are not whole cases.
        invalid: pairs of a case id without the op's name and a part of the error it must raise.
        halve: cuts a large case in two, so that judging it takes little memory.
        rivals: wrong definitions by the words that describe them, for the diagnosis.
    """
    _check_class(op)
    for role, function in (("reference", reference), ("oracle", oracle or reference)):
        if not callable(function):
            raise UsageError(f"the {role} of {op.name} must be a function, not {function!r}")
    by_tier = isinstance(cases, Mapping) and "shape" not in cases
    rows: Any = cases if by_tier else {"precommit": cases}
    for tier in rows:
        if tier not in TIERS:
            raise UsageError(unknown("tier", tier, TIERS))
    invalid = tuple(invalid)
    for fields, rule in () if op.is_built_in() else invalid:
        _require_refusal(f"{op.name} {fields}", rule)
    source = CaseSource({tier: as_dataset(rows[tier]) for tier in rows}, draft)
    oracle = oracle and guarded_oracle(oracle)
    _RECORDS[op.name] = OpRecord(op, reference, oracle, source, invalid, halve, rivals or {})


def _require_refusal(case_id: str, rule: str) -> None:
    try:
        Case.parse(case_id)
    except InvalidConfiguration as refusal:
        if rule not in str(refusal):
            raise UsageError(f"'{case_id}' must be refused by {rule!r}, not: {refusal}") from None
    else:
        raise UsageError(f"'{case_id}' is listed as invalid, but no rule refuses it")


def _check_class(op: type[Op]) -> None:
    if not (isinstance(op, type) and issubclass(op, Op)):
        raise UsageError(f"define_op takes a subclass of kp.Op first, not {op!r}")
    if not op.is_built_in() and is_built_in_name(op.name):
        raise UsageError(f'{op.name} is a built-in op; give {op.__name__} another `name = "..."`')
    if not re.fullmatch(r"[a-z][a-z0-9_]*", op.name):
        raise UsageError(f"an op's name is a lower-case word such as rms_norm, not {op.name!r}")
    for name in op.parameters():
        if name in FIELDS or hasattr(Op, name):
            raise UsageError(
                f"the parameter {name} of {op.__name__} needs another name, "
                f"since every {'case' if name in FIELDS else 'op'} already has a `{name}`"
            )


@cache
def built_in_ops() -> tuple[str, ...]:
    names = tuple(module.name for module in pkgutil.iter_modules(ops.__path__))
    for name in names:
        importlib.import_module(f"{ops.__name__}.{name}")
    return names


def record_of(op: Op | type[Op]) -> OpRecord:
    built_in_ops()
    if op.name not in _RECORDS or _RECORDS[op.name].op.is_built_in() != op.is_built_in():
        raise UsageError(f"the op {op.name} has no reference; give it one with kp.define_op")
    return _RECORDS[op.name]

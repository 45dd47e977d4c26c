"""Each op's validity rules, and its reference against its oracle in every type that it accepts."""

import itertools

import pytest

from kernelproof.case import Case
from kernelproof.constraints import Constraints
from kernelproof.dtypes import DType
from kernelproof.errors import InvalidConfiguration
from kernelproof.fixtures.draft import chooser_for
from kernelproof.op import op_class
from kernelproof.validation.check.problem import problem_of
from kernelproof.validation.check.record import built_in_ops, record_of

_ROWS_PER_TYPE = 40
_INVALID = [
    pytest.param(f"{op} {fields}", rule, id=f"{op} {fields}")
    for op in built_in_ops()
    for fields, rule in record_of(op_class(op)).invalid
]


@pytest.mark.parametrize(("case_id", "rule"), _INVALID)
def test_invalid_configuration_is_refused_by_its_rule(case_id: str, rule: str) -> None:
    with pytest.raises(InvalidConfiguration) as refusal:
        Case.parse(case_id)
    assert rule in str(refusal.value)


@pytest.mark.parametrize("op", built_in_ops())
def test_reference_and_oracle_agree_in_every_type(op: str) -> None:
    source = record_of(op_class(op)).source
    types = set()
    for dtype in DType:
        constraints = Constraints(op=op_class(op), dtypes=(dtype,))
        for row in itertools.islice(source.open_rows(), _ROWS_PER_TYPE):
            if case := source.case(row, constraints, chooser_for({**row, "type": dtype})):
                assert problem_of(case, 0).dispute is None, case.id
                types.add(case.dtype)
    assert types >= {d for d in DType if _accepts(op, d)} != set()


def _accepts(op: str, dtype: DType) -> bool:
    """Whether any of the op's usual cases stays valid when its first input's type changes."""
    for case in record_of(op_class(op)).source.cases(Constraints(op=op_class(op)), "smoke")[:12]:
        fields = {n: v for n, v in case.fields().items() if "scale" not in n and "zero" not in n}
        try:
            Case.from_fields(fields | {"dtype": dtype})
        except InvalidConfiguration:
            continue
        return dtype is not DType.QSYMM8_PER_CHANNEL
    return False

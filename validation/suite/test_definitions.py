"""Each op's reference against its oracle, in every type that it accepts."""

from contextlib import suppress
from unittest import mock

import pytest

from kernelproof.case import Case
from kernelproof.constraints import Constraints
from kernelproof.dtypes import DType
from kernelproof.errors import InvalidConfiguration
from kernelproof.fixtures import completing
from kernelproof.op import op_class
from kernelproof.validation.check.defining import built_in_ops, definition_of
from kernelproof.validation.check.preparing import prepare
from kernelproof.validation.session.catalogue import fitted_cases, shared_cases

_CASES_PER_TYPE = 40


@pytest.mark.parametrize("op", built_in_ops())
def test_reference_and_oracle_agree_in_every_type(op: str) -> None:
    types = set()
    for dtype in DType:
        constraints = Constraints(op=op_class(op), dtypes=(dtype,))
        cases = fitted_cases(constraints, "smoke") if _has_cases(constraints) else []
        for case in sorted(cases, key=lambda case: case.size)[-_CASES_PER_TYPE - 20 : -20]:
            assert prepare(case, 0).dispute is None, case.id
            types.add(case.dtype)
    assert types >= {dtype for dtype in DType if _accepts(op, dtype)} != set()


def _has_cases(constraints: Constraints) -> bool:
    """The generator would try thousands in vain, since a user's kernel may take very few."""
    with mock.patch.object(completing, "_MOST_SURVEY_TRIES", 60):
        source = definition_of(constraints.op).cases
        return bool(completing.Completer(source, constraints, seed="").admitted)


def _accepts(op: str, dtype: DType) -> bool:
    """Whether any of the op's usual cases stays valid when its type changes."""
    for case in shared_cases(op, "smoke")[:12]:
        fields = {n: v for n, v in case.fields().items() if "scale" not in n and "zero" not in n}
        with suppress(InvalidConfiguration):
            Case.from_fields(fields | {"dtype": dtype})
            return dtype is not DType.QSYMM8_PER_CHANNEL
    return False

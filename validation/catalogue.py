"""Which cases a tier holds."""

from functools import cache

from kernelproof.cases import Case
from kernelproof.constraints import Constraints
from kernelproof.ops.base import op_class
from kernelproof.validation.record import built_in_ops, record_of


def fitted_cases(constraints: Constraints, tier: str) -> list[Case]:
    """The tier's cases of one op, generated to fit a kernel."""
    return record_of(constraints.op).source.cases(constraints, tier)


@cache
def shared_cases(op: str, tier: str) -> list[Case]:
    """The cases that all built-in kernels of an op meet, so that what one lacks shows."""
    return fitted_cases(Constraints(op=op_class(op)), tier)


def built_in_cases(tier: str) -> list[Case]:
    return [case for op in built_in_ops() for case in shared_cases(op, tier)]

"""The rows of `bench --framework` that time a whole check against torch."""

import attrs

import kernelproof as kp
from kernelproof.validation.bench.large_cases import large_checks
from kernelproof.validation.check.cutting import PIECE_ELEMENTS
from kernelproof.validation.check.defining import built_in_ops
from kernelproof.validation.session.options import Options


def test_every_op_has_a_large_case_that_a_kernel_takes():
    checks = list(large_checks(Options()))
    assert sorted(check.case.op.name for check in checks) == sorted(built_in_ops())
    assert all(check.case.size > PIECE_ELEMENTS for check in checks)


def test_timed_check_gives_its_verdict():
    @kp.kernel(kp.Softmax, backend="numpy")
    def copying(device, op, x, out):
        out.array[...] = x.array

    (softmax,) = large_checks(Options(op=("softmax",)))
    small = kp.Case.parse("softmax shape=4x8 dtype=F32")
    check = attrs.evolve(softmax, case=small, kernel=copying, target="numpy")
    assert check.by_us(30)[1].outcome == "mismatch"
    assert check.by_torch() > 0

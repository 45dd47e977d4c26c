import planted
import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.fixtures.randomness import stable_hash
from kernelproof.validation.check.checking import check_case
from kernelproof.validation.check.preparing import prepare
from kernelproof.validation.session.catalogue import fitted_cases

ELSEWHERE = [(kind, k) for kind, (_, kernels) in planted.PLANTED.items() for k in kernels[1:]]
NEEDS = {
    9: lambda case: any(spec.size == 0 for spec in case.inputs),
    10: lambda case: case.inputs[0].size > 65535,
}
cases_by_declaration = {}


def default_tier(kind, kernel):
    """Reordered so that a part of it is enough: the rare cases that the kind needs, then a mix."""
    if (declaration := repr(kernel.constraints)) not in cases_by_declaration:
        cases_by_declaration[declaration] = fitted_cases(kernel.constraints, "precommit")
    cases = cases_by_declaration[declaration]
    needed = NEEDS.get(kind, lambda case: False)
    return sorted(cases, key=lambda c: (not needed(c), c.size > 20_000, stable_hash(c.id)))


@pytest.mark.parametrize("kind", planted.PLANTED)
def test_default_tier_gives_one_finding_that_names_the_cause(kind):
    words, (kernel, *_) = planted.PLANTED[kind]
    (finding,) = kp.check(kernel, cases=default_tier(kind, kernel)[:350]).findings
    assert any(words in statement for statement in finding.diagnosis), finding.diagnosis
    assert all(words in s for s in finding.diagnosis if s.startswith("reproduced by"))
    smallest = kp.Case.parse(finding.example.shrunk.case)
    assert smallest.size <= (60 if kind != 10 else 700_000)
    (again,) = kp.check(kernel, cases=[smallest])
    assert (again.outcome, again.message) == (finding.outcome, finding.detail.message)


@pytest.mark.parametrize(("kind", "kernel"), ELSEWHERE, ids=[k.name for _, k in ELSEWHERE])
def test_same_fault_in_another_op_type_or_layout_is_caught(kind, kernel):
    cases = (prepare(case, 0) for case in default_tier(kind, kernel))
    with Worker("numpy") as worker:
        outcomes = (check_case(kernel, worker, prepared, 60).outcome for prepared in cases)
        first_failure = next((outcome for outcome in outcomes if outcome.failed), None)
    assert first_failure in ("mismatch", "unwritten", "out_of_bounds", "crashed")


@pytest.mark.parametrize("error", [2**-20, 2**-13, 2**-10])
def test_wrong_factor_is_not_put_down_to_a_narrow_type(error):
    @kp.kernel(kp.MatMul, backend="numpy", when={"rank": 2})
    def slightly_off(device, op, a, b, dst):
        dst.array[...] = a.array @ b.array * (1 + error)

    cases = [f"matmul shape=4x{k}+{k}x5 values=small" for k in (200, 300, 400, 500)]
    (finding,) = kp.check(slightly_off, cases=cases).findings
    assert not [
        statement for statement in finding.diagnosis if statement.startswith("reproduced by")
    ]

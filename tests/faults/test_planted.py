import planted
import pytest

import kernelproof as kp
from kernelproof.validation.catalogue import fitted_cases
from kernelproof.validation.checking import check_problem
from kernelproof.validation.diagnosis.evidence import REPRODUCED
from kernelproof.validation.problem import problem_of

ELSEWHERE = [kernel for _, kernels in planted.PLANTED.values() for kernel in kernels[1:]]


@pytest.mark.parametrize("kind", planted.PLANTED)
def test_default_tier_gives_one_finding_that_names_the_cause(kind):
    words, (kernel, *_) = planted.PLANTED[kind]
    (finding,) = kp.check(kernel).findings
    assert any(words in statement for statement in finding.diagnosis), finding.diagnosis
    assert all(words in s for s in finding.diagnosis if s.startswith(REPRODUCED))
    smallest = kp.Case.parse(finding.example.shrunk.case)
    assert smallest.size <= (60 if kind != 10 else 700_000)
    (again,) = kp.check(kernel, cases=[smallest])
    assert (again.outcome, again.message) == (finding.outcome, finding.exhibit.message)


@pytest.mark.parametrize("kernel", ELSEWHERE, ids=lambda kernel: kernel.name)
def test_same_fault_in_another_op_type_or_layout_is_caught(kernel):
    cases = fitted_cases(kernel.constraints, "precommit")
    # Where a fault needs an extreme size, meeting it first saves running all the others.
    cases.sort(key=lambda case: not any(s.size == 0 or s.size > 65535 for s in case.inputs))
    outcomes = (check_problem(kernel, "numpy", problem_of(case, 0), 60).outcome for case in cases)
    first_failure = next((outcome for outcome in outcomes if outcome.failed), None)
    assert first_failure in ("mismatch", "unwritten", "out_of_bounds", "crashed")

"""`--budget` runs the most telling cases first, and says what it left out."""

import time

import pytest

import kernelproof as kp

KINDS = {"add": "__add__", "sub": "__sub__", "mul": "__mul__"}


def slow(name="slow", pause=0.05):
    def adapter(device, op, a, b, out):
        time.sleep(pause)
        out.array[...] = getattr(a.array, KINDS[op.kind])(b.array)

    declared = {"dtypes": ["F32", "F16", "F64"], "when": {"kind": list(KINDS)}, "strided": True}
    return kp.kernel(kp.Elementwise, name=name, backend="numpy", **declared)(adapter)


def test_cases_beyond_the_budget_are_left_out_and_the_first_are_varied():
    results = kp.check(slow(), budget=0.5)
    left_out = [result for result in results if result.outcome == "left_out"]
    assert results.passed
    assert 0 < len(results) - len(left_out) <= 6
    assert f"left out {len(left_out):,} of {len(results):,} cases: beyond the budget" in repr(
        results
    )
    first = [kp.Case.parse(result.case) for result in results[:10]]
    assert {case.op.kind for case in first} == set(KINDS)
    assert {str(case.dtype) for case in first} == {"F32", "F16", "F64"}
    assert any(case.view_kinds for case in first)
    assert any(case.broadcasts for case in first)


def test_ample_budget_leaves_nothing_out():
    kernel = slow(pause=0)
    within, without = kp.check(kernel, tier="smoke", budget=600), kp.check(kernel, tier="smoke")
    assert {(r.case, r.outcome) for r in within} == {(r.case, r.outcome) for r in without}


def test_each_kernel_meets_a_case_however_late():
    results = kp.check(slow("first"), slow("second"), tier="smoke", budget=0.01)
    assert [r.kernel for r in results if r.outcome == "passed"] == ["first", "second"]
    assert f"2 checks passed, {len(results) - 2} left out" in repr(results)


@pytest.mark.parametrize("given", [{"budget": 0}, {"budget": -1}, {"budget": 1, "fuzz": 1}])
def test_bad_budget_is_refused(given):
    with pytest.raises(kp.UsageError, match="budget"):
        kp.check(slow(), tier="smoke", **given)

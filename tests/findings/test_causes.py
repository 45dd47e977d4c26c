"""Failures are split by cause and ranked by gravity, and each diagnosis is tested."""

import numpy as np
import pytest

import kernelproof as kp


def adding(spoil):
    @kp.kernel(kp.Elementwise, backend="numpy", when={"kind": "add"})
    def add(device, op, a, b, out):
        out.array[...] = a.array + b.array
        spoil(out.array)

    return add


def multiplying(product, dtype="F32"):
    @kp.kernel(kp.MatMul, backend="numpy", dtypes=dtype, when={"rank": 2})
    def multiply(device, op, a, b, out):
        out.array[...] = product(a.array.astype("f4"), b.array.astype("f4"))

    return multiply


def sums(lengths):
    return [f"elementwise shape={n}+{n} kind=add values=positive" for n in lengths]


def products(lengths, dtype="F32"):
    return [f"matmul shape=4x{k}+{k}x5 dtype={dtype} values=positive" for k in lengths]


def said(results):
    return "\n".join(line for finding in results.findings for line in finding.diagnosis)


@pytest.mark.parametrize("grave", [np.nan, 1e6])
def test_a_rare_grave_error_is_not_folded_into_last_digits(grave):
    def spoil(out):
        out *= np.float32(1 + 2**-18)
        out[150:151] = grave

    first, second = kp.check(adding(spoil), cases=sums([*range(1, 30), 200])).findings
    assert (len(first.failures), len(second.failures)) == (1, 29)
    assert "far worse at (150)" in first.example.message
    shown = first.detail.actual.rows[0]
    assert np.array_equal(float(shown[-1]), grave, equal_nan=True)


def test_errors_that_merely_vary_in_size_are_one_finding_that_shows_the_worst():
    def spoil(out):
        out[0] *= 1 + 2.0 ** -(out.size * 7 % 13)

    (finding,) = kp.check(adding(spoil), cases=sums([*range(1, 13), 13, *range(27, 39)])).findings
    assert finding.worst.case.startswith("elementwise shape=13+13 ")


def test_a_lost_term_is_not_put_down_to_a_narrow_sum():
    def without_one_term(a, b):
        return np.delete(a, a.shape[1] // 2, 1) @ np.delete(b, len(b) // 2, 0)

    cases = products((200, 300, 400, 500), "F16")
    results = kp.check(multiplying(without_one_term, "F16"), cases=cases)
    assert len(results.failures) == 4
    assert "accumulate" not in said(results)


def test_a_narrow_result_is_not_put_down_to_a_narrow_sum():
    kernel = multiplying(lambda a, b: (a @ b).astype("f2"))
    results = kp.check(kernel, cases=products((20, 30, 40, 50)))
    assert said(results) == "reproduced by a definition that rounds its result to F16"


def test_a_bug_that_passing_cases_lack_is_not_stated_outright():
    def sometimes_short(a, b):
        return a[:, :-1] @ b[:-1] if len(b) % 7 == 3 else a @ b

    results = kp.check(multiplying(sometimes_short), cases=products(range(2, 30)))
    assert "drops the last term of K, but on some paths only" in said(results)


def test_no_condition_is_contradicted_by_the_smallest_case():
    def spoil(out):
        out[..., 20:] = 0

    long = [f"elementwise shape=3x{n}+3x{n} kind=add" for n in range(100, 120)]
    results = kp.check(adding(spoil), cases=[*long, *sums(range(1, 21))])
    (finding,) = results.findings
    assert kp.Case.parse(finding.detail.case).inputs[0].shape == (21,)
    assert finding.conditions
    assert not any(f"than {n}" in said(results) for n in (32, 64))
    assert "axis -2" not in said(results)


def test_a_long_row_is_shrunk_and_its_window_holds_the_term_that_matters():
    kernel = multiplying(lambda a, b: a[:, :1024] @ b[:1024])
    data = "[" + ",".join(["2"] * 1500) + "]"
    (finding,) = kp.check(kernel, cases=[f"matmul shape=1x1500+1500x1 data={data}+{data}"]).findings
    assert kp.Case.parse(finding.detail.case).inputs[0].shape == (1, 1025)
    assert any(cell != "0" for cell in finding.detail.inputs[0].rows[0])
    assert not kp.check(kernel, cases=[finding.detail.case])


def test_a_clean_summary_is_short():
    summary = repr(kp.check(multiplying(np.matmul), cases=products((3, 300))))
    assert "2 passed" in summary
    assert "bound" not in summary


def test_two_grave_faults_with_their_own_triggers_are_two_findings():
    def spoil(out):
        out[1:] += 5
        out[:, out.shape[1] // 8 * 8 :] += 5

    shapes = [(m, n) for m in (1, 2, 3) for n in range(9, 30)]
    shapes += [(1, 8 * n) for n in range(4, 40)] + [(2, 8 * n) for n in range(4, 20)]
    cases = [f"elementwise shape={m}x{n}+{m}x{n} kind=add values=positive" for m, n in shapes]
    results = kp.check(adding(spoil), cases=cases)
    assert len(results.findings) == 2
    assert "tail, past a multiple of 8" in said(results)
    for finding in results.findings:
        assert finding.example.recurs == "alone"


def test_a_term_lost_from_a_mean_is_not_put_down_to_a_narrow_sum():
    @kp.kernel(kp.Pooling, backend="numpy", dtypes="F16", when={"kind": "avg", "kernel": None})
    def mean(device, op, x, out):
        cells = x.array.astype("f4").reshape(*x.shape[:2], -1)
        out.array[..., 0, 0] = cells[..., 1:].sum(-1) / cells.shape[-1]

    cases = [f"pooling shape=2x9x{h}x20 dtype=F16 kind=avg values=positive" for h in (8, 9, 10, 11)]
    results = kp.check(mean, cases=cases)
    assert len(results.failures) == 4
    assert "accumulate" not in said(results)


def test_what_holds_only_for_the_integer_failures_is_not_said_of_all():
    @kp.kernel(kp.Elementwise, backend="numpy", dtypes=["F32", "S32"], when={"kind": "add"})
    def add(device, op, a, b, out):
        out.array[...] = a.array + b.array + 1

    cases = [f"{case} dtype={dtype}" for case in sums(range(3, 9)) for dtype in ("F32", "S32")]
    for finding in kp.check(add, cases=cases).findings:
        if any(failure.dtype == "F32" for failure in finding.failures):
            assert "wrong only by one step" not in finding.diagnosis


def test_cases_that_lack_an_axis_are_no_evidence_about_its_size():
    def spoil(out):
        out += out.ndim > 1

    matrices = [f"elementwise shape={n}x{n}+{n}x{n} kind=add values=positive" for n in range(2, 22)]
    long = ["elementwise shape=5000x1+5000x1 kind=add data=" + "+".join([str([np.inf] * 5000)] * 2)]
    long = [case.replace(", ", ",") for case in long]
    results = kp.check(adding(spoil), cases=[*sums(range(2, 40)), *matrices, *long])
    assert said(results).endswith("fails only when input 0 has at least 2 axes")


def test_passes_on_values_that_never_fail_are_no_evidence_about_sizes():
    @kp.kernel(kp.Elementwise, backend="numpy", when={"kind": "add"})
    def add(device, op, a, b, out):
        out.array[...] = np.abs(a.array) + b.array

    failing = [
        f"elementwise shape={n}+{n} kind=add values={values}"
        for n in range(30, 50)
        for values in ("uniform", "negative")
    ]
    assert "fails only when" not in said(kp.check(add, cases=[*failing, *sums(range(300, 340))]))

"""Every declared fact has its effect on cases and bounds, and every mistake gets its message."""

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.validation.session.catalogue import fitted_cases


def declared(op, adapter=lambda device, op, *tensors: None, **declaration):
    return kp.kernel(op, backend="numpy", name="mine", **declaration)(adapter)


def cases_of(op, tier="precommit", **declaration):
    return fitted_cases(declared(op, **declaration).constraints, tier)


def outcome(kernel, case):
    (result,) = kp.check(kernel, cases=[case])
    return result.outcome


@pytest.mark.parametrize("op", [kp.Pooling, kp.Im2Col, kp.DepthwiseIm2Col])
def test_narrow_kernel_meets_at_least_200_cases(op):
    when = {"kernel": 3, "stride": 2, "pad": 1, "batch": 1, "multiple_of": {1: 8}}
    cases = cases_of(op, dtypes=["QASYMM8"], when=when)
    assert len(set(cases)) == len(cases) >= 200
    assert {(c.op.kernel, c.op.stride, c.inputs[0].shape[1] % 8) for c in cases} == {
        ((3, 3), (2, 2), 0)
    }


def test_narrow_where_is_made_up_for_with_further_cases():
    assert len(cases_of(kp.Concatenate, where=lambda op, *infos: infos[-1].size % 7 == 0)) >= 200


@pytest.mark.parametrize("tier", ["smoke", "huge"])
def test_where_may_ask_for_an_output_type_that_dtypes_leaves_out(tier):
    def to_half(op, src, dst):
        return dst.dtype == "F16"

    cases = cases_of(kp.Dequantize, tier, dtypes=["QASYMM8"], where=to_half)
    assert {case.outputs[0].dtype for case in cases} == {"F16"}


def test_huge_tier_keeps_to_the_types_of_the_other_tiers():
    def half_unless_small(op, src, dst):
        return dst.dtype == "F16" or dst.size < 1000

    assert not cases_of(kp.Dequantize, "huge", dtypes=["QASYMM8"], where=half_unless_small)


def test_kernel_without_a_huge_case_is_named():
    results = kp.check(declared(kp.Softmax, where=lambda op, x, y: x.size < 1000), tier="huge")
    assert not results.passed
    assert "mine takes no case of the huge tier" in repr(results)


@pytest.mark.parametrize(
    ("fact", "shows"),
    [
        ("strided", lambda case: case.memory_pad),
        ("in_place", lambda case: case.in_place is not None),
        ("empty", lambda case: case.outputs[0].size == 0),
        ("broadcast", lambda case: case.inputs[0].shape != case.inputs[1].shape),
    ],
)
def test_fact_switches_its_cases(fact, shows):
    seen = [any(map(shows, cases_of(kp.Elementwise, **{fact: on}))) for on in (False, True)]
    assert seen == [False, True]


def test_tile_adds_widths_around_its_multiples():
    widths = {case.outputs[0].shape[-1] for case in cases_of(kp.Elementwise, tile=200)}
    assert widths >= {199, 200, 201, 399, 400, 401}


def test_opt_in_parameters_are_off_until_named():
    assert {(c.op.indices, c.op.activation) for c in cases_of(kp.Pooling, "smoke")} == {
        (False, None)
    }
    named = cases_of(kp.Pooling, when={"activation": kp.ANY})
    assert len({case.op.activation.name for case in named if case.op.activation}) == 16


def test_square_covers_the_window_that_weights_give():
    cases = cases_of(kp.Conv2d, "smoke", when={"square": True})
    assert {len(set(case.op.window(case.inputs[1].shape))) for case in cases} == {1}


def test_adapters_parameter_with_a_default_is_no_tensor():
    kernel = declared(kp.MatMul, lambda device, op, a, b, out, tile=8: None)
    assert {len(case.inputs) for case in fitted_cases(kernel.constraints, "smoke")} == {2}


@pytest.mark.parametrize(
    ("case", "first", "second"),
    [
        ("dequantize shape=3 dtype=QASYMM8 out_dtype=F16", "QASYMM8", "F16"),
        ("quantize shape=3 out_dtype=QSYMM16 out_scale=1", "F32", "QSYMM16"),
        ("matmul shape=2x3+3x2 dtype=QASYMM8+QSYMM8", "QASYMM8", "QSYMM8"),
    ],
)
def test_second_type_is_met_only_if_it_is_listed(case, first, second):
    op = type(kp.Case.parse(case).op)
    outcomes = [outcome(declared(op, dtypes=types), case) for types in ([first], [first, second])]
    assert outcomes == ["unsupported", "unwritten"]


def test_alignment_is_what_the_kernel_gets():
    def aligned_copy(device, op, src, dst):
        assert src.address % 64 == dst.address % 64 == 0
        dst.array[...] = src.array

    outcomes = [
        outcome(declared(kp.Concatenate, aligned_copy, alignment=n), "concatenate shape=3")
        for n in (64, 1)
    ]
    assert outcomes == ["passed", "adapter_error"]


def fmax(device, op, a, b, dst):
    dst.array[...] = np.fmax(a.array, b.array)


def ties_to_even(device, op, src, dst):
    dst.array[...] = np.rint(src.array / 2)


def half_sum(device, op, src, dst):
    dst.array[...] = src.array.ravel().cumsum(dtype=np.float16)[-1] / np.float32(src.size)


def half_mean_of_codes(device, op, src, dst):
    real = (src.array.astype(np.float16) - src.zero_point) * np.float16(src.scale)
    mean = real.ravel().cumsum(dtype=np.float16)[-1] / np.float32(src.size)
    dst.array[...] = np.rint(mean / dst.scale) + dst.zero_point


def rough_quotient(device, op, a, b, dst):
    dst.array[...] = a.array.astype(float) / b.array * (1 + 6 * 2**-23)


def flushing_copy(device, op, src, dst):
    dst.array[...] = np.where(np.abs(src.array) < 2**-126, 0, src.array)


def alternating_ties(device, op, src, dst):
    dst.array[...] = [2, 3]


NAN = "elementwise shape=1+1 kind=max data=[nan]+[1]"
TIE = (
    "concatenate shape=2 dtype=QASYMM8 scale=1 zero_point=0 out_scale=2 out_zero_point=0 data=[5,5]"
)
HALVES = {"accumulate": "F16"}
SUM = "pooling shape=1x1x20x20 dtype=F16 kind=avg values=positive"
CODES = "pooling shape=1x1x64x64 dtype=QASYMM8 scale=0.01 zero_point=0 kind=avg"
QUOTIENT = "elementwise shape=40+40 kind=div"


@pytest.mark.parametrize(
    ("adapter", "case", "refusing", "admitting"),
    [
        (fmax, NAN, {"nan": "propagate"}, {"nan": "ignore"}),
        (fmax, NAN, {"nan": "propagate"}, {}),
        (ties_to_even, TIE, {"rounding": "away"}, {"rounding": "even"}),
        (ties_to_even, TIE, {"rounding": "up"}, {}),
        (alternating_ties, TIE, {}, {"consistent_ties": False}),
        (half_sum, SUM, {}, HALVES),
        (half_mean_of_codes, CODES, HALVES, HALVES | {"dequantize_first": True}),
        (rough_quotient, QUOTIENT, {"ulp": {"div": 4}}, {"ulp": {"div": 13}}),
        (rough_quotient, QUOTIENT, {}, {"tolerance": 1e-5}),
        (flushing_copy, "concatenate shape=9 values=subnormal", {}, {"flush_subnormals": True}),
    ],
)
def test_fact_moves_the_bound(adapter, case, refusing, admitting):
    case = kp.Case.parse(case)
    kernels = [
        declared(type(case.op), adapter, dtypes=[case.dtype], **f) for f in (refusing, admitting)
    ]
    assert [outcome(kernel, case) for kernel in kernels] == ["mismatch", "passed"]


def test_summary_names_the_tolerance_and_what_was_not_tried():
    kernel = declared(kp.Elementwise, fmax, when={"kind": "max"}, tolerance=0.5, broadcast=False)
    summary = repr(kp.check(kernel, tier="smoke"))
    for words in ("tolerance of 0.5", "kind other than max", "strided", "broadcasting", "F16"):
        assert words in summary


@pytest.mark.parametrize(
    ("declaration", "words"),
    [
        ({"when": {"kernal": 3}}, "did you mean 'kernel'"),
        ({"when": {"kind": "maximum"}}, "did you mean 'max'"),
        ({"stride": True}, "did you mean 'strided'"),
        ({"dtypes": ["F23"]}, "unknown type"),
        ({"where": lambda *_: False}, "its `where` admits no case"),
        ({"where": lambda op: True}, "it is called with the op, then 1 input"),
        ({"dtypes": ["U8"], "when": {"kind": "avg"}}, "admit no valid case"),
    ],
)
def test_mistake_in_the_declaration_is_named(declaration, words):
    with pytest.raises(kp.UsageError, match=words):
        kp.check(declared(kp.Pooling, **declaration), tier="smoke")


def test_exception_is_one_finding_with_the_users_own_frames():
    def broken(device, op, src, dst):
        return op.kernal

    (finding,) = kp.check(declared(kp.Im2Col, broken), tier="smoke").findings
    assert finding.outcome == "adapter_error"
    assert "return op.kernal" in finding.detail.message
    assert finding.detail.message.count("File ") == 1


def test_wrong_number_of_tensors_is_named():
    kernel = declared(kp.Elementwise, lambda device, op, a, dst: None)
    (result,) = kp.check(kernel, cases=[NAN])
    assert "must take 5 arguments" in result.message


def test_two_kernels_with_one_name_are_an_error():
    with pytest.raises(kp.UsageError, match="two kernels are named mine"):
        kp.check(declared(kp.Pooling), declared(kp.Im2Col))


def test_kernel_that_declines_everything_does_not_pass():
    def decline(device, op, *tensors):
        raise kp.Unsupported("not today")

    results = kp.check(declared(kp.Concatenate, decline), tier="smoke")
    assert not results
    assert {(result.outcome, result.message) for result in results} == {
        ("unsupported", "not today")
    }


def test_edited_source_is_built_again(tmp_path):
    source = tmp_path / "copy.c"
    source.write_text('#include "factor.h"\nvoid copy(float *a, float *b) { *b = *a * FACTOR; }')

    @kp.kernel(kp.Concatenate, backend="simd")
    def copy(device, op, src, dst):
        device.launch(source, "copy", args=[src, dst])

    outcomes = []
    for factor in (1, 22, 1):
        (tmp_path / "factor.h").write_text(f"#define FACTOR {factor}")
        outcomes.append(outcome(copy, "concatenate shape=1"))
    assert outcomes == ["passed", "mismatch", "passed"]

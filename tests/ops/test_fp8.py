"""The FP8 types and the outputs of a quantized product: their values, and who is given them."""

import ml_dtypes
import numpy as np
import pytest
import torch

import kernelproof as kp
from kernelproof.device_impl.runtime.loading import kernels_of, load_module
from kernelproof.validation.session.catalogue import fitted_cases

NAN, INF = np.nan, np.inf
DEFINITIONS = pytest.mark.parametrize("backend", ["reference", "oracle"])


def declared(op, **declaration):
    return kp.kernel(op, backend="numpy", **declaration)(lambda device, op, *tensors: None)


def test_the_types_equal_those_of_numpy_and_torch():
    assert kp.DType.F8E4M3 == torch.float8_e4m3fn != kp.DType.F8E5M2 == ml_dtypes.float8_e5m2
    tensor = kp.Tensor(np.array([1.5], ml_dtypes.float8_e4m3fn))
    assert (tensor.dtype, tensor.scale) == ("F8E4M3", 1)


def test_fp8_alone_is_no_type():
    with pytest.raises(kp.InvalidConfiguration, match="write F8E4M3 or F8E5M2"):
        kp.Case.parse("dequantize shape=4 dtype=fp8")


@DEFINITIONS
@pytest.mark.parametrize(
    ("dtype", "x", "saturated", "unsaturated"),
    [
        ("F8E4M3", [17, 19, 2**-10, 3 * 2**-10], [16, 20, 0, 2**-8], None),
        ("F8E5M2", [9, 11, 2**-17, 3 * 2**-17], [8, 12, 0, 2**-15], None),
        ("F8E4M3", [464, 465, -INF, NAN], [448, 448, -448, NAN], [448, NAN, NAN, NAN]),
        ("F8E5M2", [61439, 61440, -INF, NAN], [57344, 57344, -57344, NAN], [57344, INF, -INF, NAN]),
    ],
)
def test_ties_and_overflow(backend, dtype, x, saturated, unsaturated):
    for saturate, expected in ((True, saturated), (False, unsaturated or saturated)):
        out = kp.TensorInfo(dtype=dtype)
        codes = kp.run(kp.Quantize(saturate), np.float32(x), out=out, backend=backend)
        np.testing.assert_array_equal(codes.array.astype(float), expected)


@DEFINITIONS
def test_an_fp8_product_with_a_scale_for_each_row_and_column(backend):
    a = kp.Tensor([[1, 2], [3, 0.5]], "F8E4M3", scale=[2, 4], channel_axis=0)
    b = kp.Tensor([[1, 8], [0.25, -2]], "F8E5M2", scale=[1, 0.5], channel_axis=1)

    def product(*bias, **out):
        y = kp.run(kp.MatMul(), a, b, *bias, out=kp.TensorInfo(**out), backend=backend)
        return y.dtype, y.array.astype(float).tolist()

    assert product() == ("F32", [[3, 4], [12.5, 46]])
    assert product(kp.Tensor([1, -1], "BF16")) == ("BF16", [[4, 3], [13.5, 45]])
    assert product(dtype="F8E4M3", scale=1 / 16) == ("F8E4M3", [[48, 64], [192, 448]])
    assert product(dtype="S32") == ("S32", [[2, 4], [3, 23]])


@DEFINITIONS
def test_a_product_of_integer_codes_as_sums_or_real_values(backend):
    a = kp.Tensor([[12, 14], [1, 2]], "QASYMM8", [0.5, 2], zero_point=[10, 0], channel_axis=0)
    b = kp.Tensor([[4], [8]], "QSYMM8", scale=0.25)
    for bias, expected in ((np.int32([3]), [[43], [23]]), (np.float16([3]), [[8], [13]])):
        y = kp.run(kp.MatMul(), a, b, bias, out=kp.TensorInfo(dtype=bias.dtype), backend=backend)
        assert (y.dtype, y.array.tolist()) == (bias.dtype, expected)


@pytest.mark.parametrize("op", [kp.Elementwise("add"), kp.Conv2d()])
def test_other_ops_refuse_fp8(op):
    x = kp.Tensor(np.ones((1, 1, 1, 1)), "F8E4M3")
    with pytest.raises(kp.InvalidConfiguration, match="does not take F8E4M3"):
        kp.run(op, x, x)


NEW_CASES = {
    kp.Quantize: ["quantize shape=4 out_dtype=F8E4M3"],
    kp.Dequantize: ["dequantize shape=4 dtype=F8E5M2"],
    kp.MatMul: [
        "matmul shape=2x3+3x4 dtype=F8E4M3",
        "matmul shape=2x3+3x4 dtype=QASYMM8 out_dtype=F32",
        "matmul shape=2x3+3x4 dtype=QASYMM8 out_dtype=S32",
    ],
}


@pytest.mark.parametrize(
    ("op", "declaration"),
    [
        (kp.Quantize, {}),
        (kp.Quantize, {"where": lambda op, x, out: out.dtype != "QASYMM8"}),
        (kp.Dequantize, {"dtypes": ["QASYMM8", "F32"]}),
        (kp.MatMul, {"dtypes": ["F32", "S32", "QASYMM8", "QSYMM8_PER_CHANNEL"]}),
    ],
)
def test_a_kernel_that_names_no_new_type_is_given_none(op, declaration):
    kernel = declared(op, **declaration)
    for case in fitted_cases(kernel.constraints, "smoke"):
        assert not any(spec.dtype.is_fp8 for spec in case.tensors)
        assert op is not kp.MatMul or case.outputs[0].dtype == case.dtype
    assert {result.outcome for result in kp.check(kernel, cases=NEW_CASES[op])} == {"unsupported"}


@pytest.mark.parametrize(
    ("per_channel", "expected"), [(False, set()), ("b", {1}), (["a"], {0}), (True, {0, 1})]
)
def test_per_channel_names_the_inputs_that_have_several_scales(per_channel, expected):
    kernel = declared(kp.MatMul, dtypes="F8E4M3", per_channel=per_channel)
    specs = (
        pair for c in fitted_cases(kernel.constraints, "smoke") for pair in enumerate(c.inputs)
    )
    assert {index for index, spec in specs if spec.channel_axis is not None} == expected


@pytest.mark.parametrize(
    ("op", "declaration", "message"),
    [
        (kp.MatMul, {"out_dtypes": "S32"}, "does not offer for F32 inputs"),
        (kp.Conv2d, {"dtypes": "QASYMM8", "out_dtypes": "F32"}, "conv2d does not offer"),
        (kp.Quantize, {"out_dtypes": "F16"}, "lists F16"),
        (kp.Softmax, {"per_channel": True}, "no per-channel scales"),
        (kp.MatMul, {"per_channel": "weights"}, "weights"),
        (kp.MatMul, {"flush_subnormals": ["S32"]}, "type in flush_subnormals"),
        (kp.MatMul, {"promote_every": 128}, 'declare accumulate="FP22"'),
    ],
)
def test_a_declaration_that_cannot_hold_is_refused(op, declaration, message):
    with pytest.raises(kp.UsageError, match=message):
        declared(op, **declaration)


def test_a_declared_tie_rule_does_not_hold_for_inexact_fp8_sums():
    @kp.kernel(kp.MatMul, backend="numpy", dtypes="F8E5M2", out_dtypes="S32", rounding="even")
    def in_f32(device, op, a, b, out):
        out.array[...] = np.rint(a.array.astype(np.float32) @ b.array.astype(np.float32))

    case = "matmul shape=3+3 dtype=F8E5M2 out_dtype=S32 data=[-1,56,1536]+[-1,0.4375,57344]"
    assert kp.check(in_f32, cases=[case]).passed


def test_fp22_loosens_only_fp8_products():
    @kp.kernel(kp.MatMul, backend="numpy", dtypes=["F16", "F8E4M3"], accumulate="FP22")
    def slightly_low(device, op, a, b, out):
        sums = a.array.astype(np.float32) @ b.array.astype(np.float32)
        out.array[...] = sums * (a.scale * b.scale * 0.997)

    cases = [f"matmul shape=8x64+64x8 dtype={t} values=positive" for t in ("F16", "F8E4M3")]
    outcomes = {result.dtype: result.outcome for result in kp.check(slightly_low, cases=cases)}
    assert outcomes == {"F16": "mismatch", "F8E4M3": "passed"}


@pytest.mark.parametrize(
    ("flushed", "outcome"), [(True, "passed"), (["e4m3"], "passed"), (["F32", "BF16"], "mismatch")]
)
def test_fp8_subnormals_stay_checked_where_only_other_types_are_flushed(flushed, outcome):
    @kp.kernel(kp.Dequantize, backend="numpy", dtypes="F8E4M3", flush_subnormals=flushed)
    def flushing(device, op, x, out):
        codes = x.array.astype(np.float32)
        out.array[...] = np.where(np.abs(codes) < 2**-6, 0, codes) * x.scale

    (result,) = kp.check(flushing, cases=["dequantize shape=256 dtype=F8E4M3 values=exhaustive"])
    assert result.outcome == outcome


def test_a_failure_prints_the_codes_values_and_what_they_stand_for():
    @kp.kernel(kp.Quantize, backend="numpy", out_dtypes="F8E4M3")
    def too_high(device, op, x, out):
        out.array[...] = 1.125 * x.array / out.scale

    (result,) = kp.check(too_high, cases=["quantize shape=1 out_dtype=e4m3 out_scale=0.5 data=[8]"])
    assert "expected 16, got 18 (as real values, 8 and 9)" in result.message


@pytest.mark.slow
def test_torchs_own_kernels_pass(examples):
    kernels = kernels_of(load_module(examples / "torch_fp8.py"))
    results = kp.check(*(k for k in kernels if k.targets != ("torch:cuda",)), tier="smoke")
    assert results.passed, results
    assert len({result.kernel for result in results if result.outcome == "passed"}) == 4

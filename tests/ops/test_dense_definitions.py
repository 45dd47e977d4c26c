import numpy as np
import pytest

import kernelproof as kp
from kernelproof.constraints import Constraints
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.op import op_class
from kernelproof.validation.check import cutting, preparing
from kernelproof.validation.session.catalogue import fitted_cases, shared_cases

OPS = ["matmul", "conv2d", "softmax", "quantize", "dequantize"]
DEFINITIONS = ["reference", "oracle"]


def cases_for(op, tier="precommit", **declaration):
    kernel = kp.kernel(op, backend="numpy", **declaration)(lambda device, op, *tensors: None)
    return fitted_cases(kernel.constraints, tier)


@pytest.mark.parametrize("op", OPS)
def test_oracle_agrees_with_the_reference_in_every_type(op):
    every_type = Constraints(op=op_class(op), dtypes=tuple(kp.DType))
    cases = shared_cases(op, "smoke") + fitted_cases(every_type, "smoke")
    assert [(c.id, d) for c in cases if (d := preparing.prepare(c, 0).dispute)] == []


@pytest.mark.parametrize("op", OPS)
def test_pieces_add_up_to_the_whole(op, monkeypatch):
    cut = 0
    for case in shared_cases(op, "smoke")[::2]:
        inputs = inputs_of(case, 0)
        whole = next(preparing.PreparedCase(case, inputs).expectations(preparing.EXACT))[2]
        with monkeypatch.context() as patch, np.errstate(invalid="ignore"):
            patch.setattr(cutting, "PIECE_ELEMENTS", case.size // 2)
            cut += len(preparing.PreparedCase(case, inputs).pieces) > 1
            assert whole.admits(kp.run(case.op, *inputs, out=case.outputs[0]).array).all(), case
    assert cut > 20


@pytest.mark.parametrize(
    ("op", "when"),
    [
        (kp.MatMul, {"rank": 2, "multiple_of": {-1: 8, -2: 4}}),
        (kp.MatMul, {"rank": 3, "batch": 1, "inputs": 3, "activation": "gelu"}),
        (kp.Conv2d, {"layout": "NHWC", "groups": 1, "stride": 1, "pad": 1, "multiple_of": {3: 4}}),
        (kp.Conv2d, {"groups": 3, "square": True, "symmetric_pad": True, "batch": 1}),
        (kp.Softmax, {"axis": 1, "rank": 2, "multiple_of": {1: 16}}),
    ],
)
def test_a_narrow_kernel_meets_hundreds_of_cases(op, when):
    assert len(cases_for(op, when=when, broadcast=False)) >= 200


def test_a_second_type_is_tried_only_if_listed_or_asked_for():
    def types(op, **declaration):
        return {case.tensors[1].dtype for case in cases_for(op, "smoke", **declaration)}

    assert types(kp.Conv2d, dtypes="QASYMM8") == {"QASYMM8"}
    assert "QSYMM8_PER_CHANNEL" in types(kp.Conv2d, dtypes=["QASYMM8", "QSYMM8_PER_CHANNEL"])
    assert types(kp.Quantize) == {"QASYMM8"}
    assert types(kp.Quantize, dtypes=["F32", "QSYMM16"]) == {"QSYMM16"}
    assert types(kp.Quantize, where=lambda op, x, y: y.dtype == "QSYMM8") == {"QSYMM8"}
    assert types(kp.Dequantize, dtypes="QASYMM8") == {"F32"}


def test_a_row_with_one_quantized_type_gets_an_s32_bias_and_a_fitting_output_scale():
    case = kp.Case.parse("conv2d shape=1x16x8x8+8x16x3x3+8 dtype=QASYMM8")
    assert [spec.dtype for spec in case.inputs] == ["QASYMM8", "QASYMM8", "S32"]
    codes = kp.run(case.op, *inputs_of(case, 0), out=case.outputs[0]).array
    assert np.isin(codes, (0, 255)).mean() < 0.05
    assert codes.std() > 15


@pytest.mark.parametrize("backend", DEFINITIONS)
def test_quantized_bias_counts_in_each_channels_accumulator_steps(backend):
    a = kp.Tensor([[12, 14]], "QASYMM8", 0.5, 10)  # 1, 2
    b = kp.Tensor([[4, 1], [8, 1]], "QSYMM8_PER_CHANNEL", [0.25, 2], channel_axis=1)
    bias = kp.Tensor([8, -1], "S32")  # 1, -1
    out = kp.TensorInfo(scale=1, zero_point=100)
    assert kp.run(kp.MatMul(), a, b, bias, out=out, backend=backend).array.tolist() == [[106, 105]]


@pytest.mark.parametrize("backend", DEFINITIONS)
def test_conv2d_keeps_groups_apart_and_pads_with_the_zero_point(backend):
    image = kp.Tensor(np.array([11, 12]).reshape(1, 1, 1, 2), "QASYMM8", 1, 10)
    weights = kp.Tensor(np.arange(1, 9).reshape(4, 1, 2, 1), "QSYMM8", 1)
    op = kp.Conv2d(pad=(0, 0, 1, 0), groups=2, layout="NHWC")
    result = kp.run(op, image, weights, backend=backend)
    assert (result.array.ravel() - 10).tolist() == [2, 4, 12, 16]


@pytest.mark.parametrize("backend", DEFINITIONS)
def test_softmax_of_large_logits_and_masks(backend):
    x = np.array([[1e4, 1e4, -np.inf], [-np.inf] * 3], np.float32)
    result = kp.run(kp.Softmax(), x, backend=backend).array
    np.testing.assert_array_equal(result, [[0.5, 0.5, 0], [np.nan] * 3])


@pytest.mark.parametrize("backend", DEFINITIONS)
def test_quantize_rounds_before_the_zero_point_and_dequantize_undoes_it(backend):
    x = np.array([[1, 3, 5, np.inf], [1, 3, 5, -np.inf]], np.float32)
    out = kp.TensorInfo(dtype="QASYMM8", scale=[2, 1], zero_point=[11, 0], channel_axis=0)
    codes = kp.run(kp.Quantize(), x, out=out, backend=backend)
    assert codes.array.tolist() == [[11, 13, 13, 255], [1, 3, 5, 0]]
    real = kp.run(kp.Dequantize(), codes, backend=backend)
    assert (real.dtype, real.array.tolist()) == ("F32", [[0, 4, 4, 488], [1, 3, 5, 0]])

"""The table of types, and the formats that follow from its rows."""

import pickle

import ml_dtypes
import numpy as np
import pytest
import torch

import kernelproof as kp
from kernelproof.dtypes import FloatEncoding
from kernelproof.reference.bounds.formats import Format

F32_SPELLINGS = ["F32", "float32", "fp32", np.float32, np.dtype("float32"), torch.float32]


@pytest.mark.parametrize("spelling", F32_SPELLINGS, ids=repr)
def test_a_type_equals_each_of_its_spellings(spelling):
    single, half = kp.Tensor([1], "F32").dtype, kp.TensorSpec((1,), "F16").dtype
    assert [single == spelling, spelling == single, single in (0, spelling)] == [True] * 3
    assert [single != spelling, spelling != single] == [False] * 2
    assert [half == spelling, spelling == half, half in (0, spelling)] == [False] * 3
    assert kp.Tensor([1], spelling).dtype is single


def test_a_type_is_still_a_name():
    bf16 = kp.DType.BF16
    assert {"BF16": 1}[bf16] == {bf16: 1}["BF16"] == 1
    assert pickle.loads(pickle.dumps(bf16)) is bf16
    assert [bf16, bf16] == [ml_dtypes.bfloat16, torch.bfloat16]
    assert bf16 not in (None, 2, [], "nonsense", np.floating, torch.float16)


def test_a_quantized_type_is_not_that_of_its_codes():
    quantized, plain = kp.DType.QASYMM8, kp.DType.U8
    assert plain == np.uint8 == quantized.storage
    assert quantized not in (np.uint8, "uint8", torch.uint8, plain)


def test_adapters_and_where_may_compare_with_numpys_types():
    @kp.kernel(
        kp.Elementwise,
        backend="numpy",
        dtypes=["F32", "F16"],
        where=lambda op, a, *_: a.dtype != np.float16,
    )
    def add(device, op, a, b, out):
        if a.dtype == np.float32:
            out.array[...] = a.array + b.array

    cases = [f"elementwise shape=2+2 kind=add dtype={dtype}" for dtype in ("F32", "F16")]
    outcomes = {result.dtype: result.outcome for result in kp.check(add, cases=cases)}
    assert outcomes == {"F32": "passed", "F16": "unsupported"}


@pytest.mark.parametrize("dtype", kp.DType)
def test_a_row_agrees_with_its_storage(dtype):
    assert dtype.itemsize == dtype.storage.itemsize
    if encoding := dtype.traits.encoding:
        info = dtype.finfo
        assert (encoding.precision, encoding.min_exponent) == (info.nmant + 1, info.minexp)
        assert encoding.largest == float(info.max)


def test_a_format_need_not_have_an_infinity():
    e4m3 = Format("E4M3", FloatEncoding(4, -6, 8, 448, has_infinity=False))
    x = np.concatenate([np.arange(-600, 600, 0.5), np.arange(-64, 64) / 4096, [np.inf]])
    with np.errstate(all="ignore"):
        converted = x.astype(ml_dtypes.float8_e4m3fn)
        np.testing.assert_array_equal(e4m3.held(e4m3.round(x)), converted.astype(float))

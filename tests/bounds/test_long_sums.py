"""The bound of a long sum counts only the terms that can round."""

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.arithmetic import Arithmetic


@pytest.mark.parametrize(("terms", "passes"), [(5000, True), (2048, False)])
def test_lost_terms_show_beside_a_narrow_accumulator(terms, passes):
    @kp.kernel(kp.MatMul, backend="numpy", dtypes=["F16"], accumulate="F16")
    def matmul(device, op, a, b, out):
        products = a.array[:, :terms, None] * b.array[:terms]
        out.array[...] = np.cumsum(products, axis=1, dtype=np.float16)[:, -1]

    case = "matmul shape=4x5000+5000x3 dtype=F16 values=few_terms"
    assert kp.check(matmul, cases=[case]).passed is passes


@pytest.mark.parametrize("dtype", ["F32", "F16"])
@pytest.mark.parametrize("values", ["peaked", "masked", "rising"])
def test_online_softmax_passes_on_long_lines(dtype, values):
    @kp.kernel(kp.Softmax, backend="numpy", dtypes=[dtype], accumulate=dtype)
    def online(device, op, x, out):
        logits = np.maximum(x.array, -60000)
        peak, total = logits[:, 0], np.zeros_like(logits[:, 0])
        for column in logits.T:
            peak, old = np.maximum(peak, column), peak
            total = total * np.exp(old - peak) + np.exp(column - peak)
        out.array[...] = np.exp(logits - peak[:, None]) / total[:, None]

    assert kp.check(online, cases=[f"softmax shape=8x2500 dtype={dtype} values={values}"])


@pytest.mark.parametrize(
    ("dtype", "terms", "factor"), [("F32", None, 1.0005), ("F32", None, 0.9995), ("F16", 1024, 1)]
)
def test_small_fault_of_a_long_softmax_shows(dtype, terms, factor):
    @kp.kernel(kp.Softmax, backend="numpy", dtypes=[dtype], accumulate=dtype)
    def softmax(device, op, x, out):
        powers = np.exp(x.array.astype(np.float32) - x.array.max(-1, keepdims=True))
        out.array[...] = powers / powers[:, :terms].sum(-1, keepdims=True) * np.float32(factor)

    assert kp.check(softmax, cases=[f"softmax shape=8x2500 dtype={dtype} values=peaked"]).failures


def test_sum_of_terms_that_may_overflow_is_still_rounded():
    x = np.linspace(300, 400, 64).astype(np.float16)  # their squares fit F32, but not F16
    calc = kp.Calculator(Arithmetic(), "F16")
    total = calc.sum(calc.square(kp.Tensor(x)))
    assert total.lo < total.exact * (1 - 2**-20)

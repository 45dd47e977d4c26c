"""What GLSL ES allows a right shader passes the bounds, and a little more does not."""

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.arithmetic import Arithmetic
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.ops.elementwise import elementwise
from kernelproof.reference.ops.pooling import pooling

GLSL = Arithmetic(glsl=True, flushed=frozenset({"F32"}), truncated=frozenset({"F32"}))


def admits(op, x, y, result, arithmetic=GLSL):
    x, y = (kp.Tensor(np.float32([value])) for value in (x, y))
    with np.errstate(all="ignore"):
        expected = elementwise(Calculator(arithmetic, "F32"), op, x, y, x.spec)
    return bool(expected.admits(np.float32([result])).all())


@pytest.mark.parametrize(("ulp", "legal"), [(2, True), (4, False)])
def test_division(ulp, legal):
    assert admits(kp.Elementwise("div"), 3, 2, 1.5 + ulp * 2**-23) == legal


@pytest.mark.parametrize(("error", "legal"), [(2e-5, True), (2e-4, False)])
def test_the_error_of_pow_grows_with_its_exponent(error, legal):
    assert admits(kp.Elementwise("power"), 3, 50, 3.0**50 * (1 + error)) == legal


def test_either_of_two_subnormals_may_be_the_larger():
    larger = kp.Elementwise("max")
    assert admits(larger, 1e-40, -2e-40, -2e-40)
    assert not admits(larger, 1e-40, -2e-40, -3e-40)
    assert not admits(larger, 1e-37, -2e-40, -2e-40)
    assert not admits(larger, 1e-40, -2e-40, -2e-40, Arithmetic())


@pytest.mark.parametrize(("result", "legal"), [(-2e-40, True), (-3e-40, False), (-1, False)])
def test_any_subnormal_may_be_a_windows_maximum(result, legal):
    image = kp.Tensor(np.float32([[[[1e-40, -2e-40, -1]]]]))
    output = image.spec.with_shape((1, 1, 1, 1))
    (expected,) = pooling(Calculator(GLSL, "F32"), kp.Pooling("max"), image, output)
    assert expected.admits(np.full(output.shape, result, np.float32)).all() == legal


def in_half(function, *operands):
    return function(*(x.astype(float) for x in operands)).astype(np.float16)


def mediump_exp(x):
    return in_half(np.exp2, x * np.float16(np.log2(np.e)))


def mediump_tanh(x, _):
    rising, falling = mediump_exp(x), mediump_exp(-x)
    return (rising - falling) / (rising + falling)


@pytest.mark.parametrize(
    ("op", "y", "formula"),
    [
        (kp.Elementwise("mul", activation="logistic"), -1, lambda x, _: 1 / (1 + mediump_exp(x))),
        (kp.Elementwise("mul", activation="tanh"), 1, mediump_tanh),
        (kp.Elementwise("power"), 3, lambda x, y: in_half(np.exp2, y * in_half(np.log2, x))),
    ],
)
def test_mediump_may_take_each_step_of_a_formula_in_16_bits(op, y, formula):
    x = kp.Tensor(np.linspace(0.01, 9, 2001), "F16")
    y = kp.Tensor(np.full(x.shape, y), "F16")
    with np.errstate(all="ignore"):
        expected = elementwise(Calculator(Arithmetic(glsl=True), "F16"), op, x, y, x.spec)
    result = formula(x.array, y.array)
    assert expected.admits(result).all()
    assert not expected.admits(result * np.float16(1.1))[500:].any()

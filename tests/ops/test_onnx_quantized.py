"""ONNX's own tests of its conversions and 8-bit products, from the onnx package."""

import numpy as np
import pytest

import kernelproof as kp

onnx = pytest.importorskip("onnx")

TYPES = {"uint8": "QASYMM8", "int8": "QASYMM8_SIGNED", "uint16": "QASYMM16"}
TYPES |= {"float8_e4m3fn": "F8E4M3", "float8_e5m2": "F8E5M2"}


def described(storage, scale, zero_point, axis=None):
    zeros = 0 if zero_point is None else zero_point.astype(int).squeeze().tolist()
    return TYPES[storage.name], scale.squeeze().tolist(), zeros, axis if scale.size > 1 else None


def quantize(given, like, x, scale, zero_point=None):
    out = kp.TensorInfo(None, *described(like.dtype, scale, zero_point, given.get("axis", 1)))
    return kp.Quantize(), [x], out


def dequantize(given, like, x, scale, zero_point=None):
    codes = kp.Tensor(x, *described(x.dtype, scale, zero_point, given.get("axis", 1)))
    return kp.Dequantize(), [codes], kp.TensorInfo(dtype=like.dtype)


def integer_product(given, like, a, b, *zero_points):
    pairs = zip((a, b), zero_points, strict=True)
    factors = [kp.Tensor(x, *described(x.dtype, np.ones(1), zero)) for x, zero in pairs]
    return kp.MatMul(), factors, kp.TensorInfo(dtype="S32")


def linear_product(given, like, *inputs):
    factors = [
        kp.Tensor(inputs[i], *described(inputs[i].dtype, *inputs[i + 1 :][:2])) for i in (0, 3)
    ]
    return kp.MatMul(), factors, kp.TensorInfo(None, *described(like.dtype, *inputs[6:]))


OPERATORS = {"QuantizeLinear": quantize, "DequantizeLinear": dequantize}
OPERATORS |= {"MatMulInteger": integer_product, "QLinearMatMul": linear_product}
BACKENDS = ["reference", "oracle", "opencl", "simd:avx2", "simd:neon"]


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def runner(backend, available):
    target = backend if backend in ("reference", "oracle") else available(backend)
    return lambda op, inputs, out: kp.run(op, *inputs, out=out, backend=target).array


@pytest.mark.parametrize("backend", BACKENDS)
def test_onnx_node_tests_agree(node_tests, backend, available):
    run, agreed = runner(backend, available), []
    for test in node_tests:
        (node,), (data,) = test.model.graph.node, test.data_sets
        inputs, (expected,) = (list(map(as_array, side)) for side in data)
        given = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        codes = expected if node.op_type == "QuantizeLinear" else inputs[0]
        if codes.dtype.name in TYPES and "block_size" not in given:
            actual = run(*OPERATORS[node.op_type](given, expected, *inputs))
            assert (actual.dtype, actual.tolist()) == (expected.dtype, expected.tolist()), test.name
            agreed.append(test.name)
    assert sum("e4m3" in name or "e5m2" in name for name in agreed) >= 6
    assert {"test_matmulinteger", "test_qlinearmatmul_3D_int8_float32"} <= set(agreed)


@pytest.mark.parametrize("saturate", [True, False])
@pytest.mark.parametrize("dtype", ["F8E4M3", "F8E5M2"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_every_f16_value_converts_as_in_onnxs_evaluator(backend, dtype, saturate, available):
    from onnx.reference import ReferenceEvaluator

    with np.errstate(invalid="ignore"):
        x = np.arange(65536, dtype=np.uint16).view(np.float16).astype(np.float32)
    node = onnx.helper.make_node("QuantizeLinear", ["x", "s", "z"], ["y"], saturate=int(saturate))
    given = {"x": x, "s": np.float32(0.5), "z": np.zeros((), kp.DType(dtype).storage)}
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(node).run(None, given)
    out = kp.TensorInfo(dtype=dtype, scale=0.5)
    actual = runner(backend, available)(kp.Quantize(saturate), [x], out)
    np.testing.assert_array_equal(actual.astype(float), expected.astype(float))

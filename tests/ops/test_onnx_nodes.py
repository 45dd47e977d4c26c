"""ONNX's own tests of its activations, norms, reductions and Gather, from the onnx package."""

import numpy as np
import pytest

import kernelproof as kp

onnx = pytest.importorskip("onnx")

ACTIVATIONS = {
    name: name.lower() for name in ("Relu", "Abs", "Sqrt", "Tanh", "Elu", "Gelu", "Swish")
}
ACTIVATIONS |= {"LeakyRelu": "leaky_relu", "Sigmoid": "logistic", "Softplus": "soft_relu"}
ACTIVATIONS |= {"HardSwish": "hard_swish", "Clip": "lu_bounded_relu"}
NORMS = {"LayerNormalization": "layer", "RMSNormalization": "rms"}
REDUCTIONS = {f"Reduce{name}": name.lower() for name in ("Sum", "Mean", "Max", "Min")}
REDUCTIONS |= {"ArgMax": "argmax", "ArgMin": "argmin"}


def activate(run, kind, given, x, low=None, high=None):
    if given.get("approximate") == b"tanh" or x.dtype.kind != "f":
        return None
    parameters = [given.get("alpha")]
    if kind == "Clip":
        most = float(np.finfo(np.float32).max)
        high = most if high is None else float(high)
        parameters = high, min(-most if low is None else float(low), high)
    return run(kp.Activate(kp.Activation(ACTIVATIONS[kind], *parameters)), x)


def norm(run, kind, given, x, *affine):
    rows = x.reshape(*x.shape[: given.get("axis", -1)], -1)
    op = kp.Norm(NORMS[kind], given.get("epsilon", 1e-5))
    return run(op, rows, *(tensor.ravel() for tensor in affine)).reshape(x.shape)


def reduce(run, kind, given, x, axes=()):
    axes = [given.get("axis", 0)] if kind.startswith("Arg") else list(axes)
    if x.dtype == bool or (given.get("noop_with_empty_axes") and not axes):
        return None
    keepdims = bool(given.get("keepdims", 1))
    if given.get("select_last_index"):
        (axis,) = axes
        return (
            x.shape[axis] - 1 - run(kp.Reduce(REDUCTIONS[kind], axis, keepdims), np.flip(x, axis))
        )
    for axis in sorted({axis % x.ndim for axis in axes or range(x.ndim)}, reverse=True):
        x = run(kp.Reduce(REDUCTIONS[kind], axis, keepdims), x)
    return x


def gather(run, kind, given, data, indices):
    return run(kp.Gather(given.get("axis", 0)), data, indices)


OPERATORS = {"Gather": gather}
for function, kinds in ((activate, ACTIVATIONS), (norm, NORMS), (reduce, REDUCTIONS)):
    OPERATORS |= dict.fromkeys(kinds, function)


@pytest.mark.parametrize("backend", ["reference", "oracle", "opencl", "simd:avx2", "simd:neon"])
def test_onnx_node_tests_agree(node_tests, backend, available):
    target = backend if backend in ("reference", "oracle") else available(backend)
    agreed = []
    for test in node_tests:
        (node,), ((inputs, outputs),) = test.model.graph.node, test.data_sets
        given = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        arrays = iter(inputs)
        inputs = [np.asarray(next(arrays)) if name else None for name in node.input]
        if inputs[0].dtype != np.float32 and backend not in ("reference", "oracle"):
            continue

        def run(op, *arrays):
            return kp.run(op, *arrays, backend=target).array

        actual = OPERATORS[node.op_type](run, node.op_type, given, *inputs)
        if actual is not None:
            assert (actual.shape, actual.dtype) == (outputs[0].shape, outputs[0].dtype), test.name
            # ONNX's own tolerance, with room for its float32 sums where a result cancels.
            np.testing.assert_allclose(actual, outputs[0], test.rtol, 1e-6, err_msg=test.name)
            agreed.append(node.op_type)
    assert set(agreed) == set(OPERATORS)
    assert len(agreed) > 130

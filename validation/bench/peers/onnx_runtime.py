"""ONNX Runtime on the CPU, with all graph optimisations and its inputs and output bound once.

A formulation adds nodes to a graph and returns the name of the result, or None where it does not
apply.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from kernelproof.case import Case
from kernelproof.dtypes import Array, bits_of
from kernelproof.tensors import TensorSpec
from kernelproof.validation.bench.peers import Formulations, Ready
from kernelproof.validation.bench.peers.patches import patch_index

_MICROSOFT = "com.microsoft"
_OPSETS = (helper.make_opsetid("", 19), helper.make_opsetid(_MICROSOFT, 1))
_IR_VERSION = 9
_FATAL_ONLY = 4
_SPOILT = 0x5B
_BINARY = {"power": "Pow", "prelu": "PRelu"}
_ACTIVATIONS = {"relu": "Relu", "logistic": "Sigmoid", "abs": "Abs", "hard_swish": "HardSwish"}


class _Graph:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.op: Any = case.op
        self.quantized = case.dtype.is_quantized
        self.inputs = [f"input{index}" for index in range(len(case.inputs))]
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def node(self, kind: str, *inputs: str | Array, **attributes: Any) -> str:
        name = f"value{len(self._nodes)}"
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        self._nodes.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def reals(self) -> list[str]:
        """The optimiser fuses these nodes and `stored` into quantized operators where it can."""
        return [
            self.node("DequantizeLinear", name, *_quantization(spec)) if self.quantized else name
            for name, spec in zip(self.inputs, self.case.inputs, strict=True)
        ]

    def stored(self, real: str) -> str | None:
        if activation := getattr(self.op, "activation", None):
            if activation.name not in _ACTIVATIONS:
                return None
            real = self.node(_ACTIVATIONS[activation.name], real)
        spec = self.case.outputs[0]
        return self.node("QuantizeLinear", real, *_quantization(spec)) if self.quantized else real

    def with_quantization(self) -> list[str | Array]:
        """Each input, followed by its scale and zero point."""
        pairs = zip(self.inputs, self.case.inputs, strict=True)
        return [item for name, spec in pairs for item in (name, *_quantization(spec))]

    def serialised(self, output: str) -> bytes:
        *inputs, result = (
            helper.make_tensor_value_info(
                n, helper.np_dtype_to_tensor_dtype(s.dtype.storage), s.shape
            )
            for n, s in zip([*self.inputs, output], self.case.tensors, strict=True)
        )
        graph = helper.make_graph(self._nodes, "row", inputs, [result], self._constants)
        model = helper.make_model(graph, opset_imports=_OPSETS, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _constant(self, array: Array) -> str:
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return str(self._constants[-1].name)


def _quantization(spec: TensorSpec) -> tuple[Array, Array]:
    return np.array(spec.scale, np.float32), np.array(spec.zero_point, spec.dtype.storage)


def _binary(g: _Graph) -> str | None:
    return g.stored(g.node(_BINARY.get(g.op.kind, g.op.kind.title()), *g.reals()))


def _qlinear_binary(g: _Graph) -> str | None:
    if not g.quantized or g.op.activation:
        return None
    operands = *g.with_quantization(), *_quantization(g.case.outputs[0])
    return g.node(f"QLinear{g.op.kind.title()}", *operands, domain=_MICROSOFT)


def _window(op: Any) -> dict[str, Any]:
    pads = [op.pad.top, op.pad.left, op.pad.bottom, op.pad.right]
    return {
        "kernel_shape": op.kernel,
        "strides": op.stride,
        "pads": pads,
        "ceil_mode": op.ceil_mode,
    }


def _pool(g: _Graph) -> str | None:
    op, nhwc = g.op, g.op.layout == "NHWC"
    if op.kind == "l2":
        return None
    (x,) = g.reals()
    x = g.node("Transpose", x, perm=[0, 3, 1, 2]) if nhwc else x
    kind = "MaxPool" if op.kind == "max" else "AveragePool"
    counting = {"count_include_pad": not op.exclude_padding} if op.kind == "avg" else {}
    y = g.node(kind, x, **_window(op), **counting) if op.kernel else g.node(f"Global{kind}", x)
    return g.stored(g.node("Transpose", y, perm=[0, 2, 3, 1]) if nhwc else y)


def _nhwc_max_pool(g: _Graph) -> str | None:
    fits = g.quantized and g.op.kernel and (g.op.kind, g.op.layout) == ("max", "NHWC")
    return g.node("NhwcMaxPool", *g.inputs, domain=_MICROSOFT, **_window(g.op)) if fits else None


def _reduction(g: _Graph) -> str | None:
    if g.op.kernel or g.op.kind == "l2":
        return None
    axes = np.array([g.op.layout.index("H"), g.op.layout.index("W")])
    return g.stored(g.node("ReduceMax" if g.op.kind == "max" else "ReduceMean", *g.reals(), axes))


def _gather(g: _Graph, kind: str) -> str | None:
    op, spec = g.op, g.case.inputs[0]
    margins = np.zeros((2, 4), np.int64)
    margins[:, op.layout.index("H")], margins[:, op.layout.index("W")] = op.pad[:2], op.pad[2:]
    image = g.node("Pad", *g.inputs, margins.ravel(), np.array(spec.zero_point, spec.dtype.storage))
    shape, index = patch_index(op, tuple(np.add(spec.shape, margins.sum(axis=0))))
    index = index.astype(np.int32)
    if kind == "GatherElements":
        if shape[2] > 1:
            return None
        shape, index = shape[:2], np.tile(index, (shape[0], 1))
    rows = g.node(kind, g.node("Reshape", image, np.array(shape)), index, axis=1)
    return g.node("Reshape", rows, np.array(g.case.outputs[0].shape))


def _concat(g: _Graph) -> str | None:
    return g.stored(g.node("Concat", *g.reals(), axis=g.op.axis))


def _qlinear_concat(g: _Graph) -> str | None:
    if not g.quantized:
        return None
    operands = *_quantization(g.case.outputs[0]), *g.with_quantization()
    return g.node("QLinearConcat", *operands, axis=g.op.axis, domain=_MICROSOFT)


def _matmul(g: _Graph) -> str | None:
    a, b, *bias = g.reals()
    product = g.node("MatMul", a, b)
    return g.stored(g.node("Add", product, *bias) if bias else product)


def _softmax(g: _Graph) -> str | None:
    return g.stored(g.node("Softmax", *g.reals(), axis=g.op.axis))


_Formulation = Callable[[_Graph], str | None]
_GATHERS = {f"Pad, {kind}": partial(_gather, kind=kind) for kind in ("Gather", "GatherElements")}
_BY_OP: dict[str, dict[str, _Formulation]] = {
    "elementwise": {"standard operators": _binary, "QLinear operator": _qlinear_binary},
    "pooling": {"standard pool": _pool, "NhwcMaxPool": _nhwc_max_pool, "reduction": _reduction},
    "im2col": {**_GATHERS},
    "depthwise_im2col": {**_GATHERS},
    "concatenate": {"Concat": _concat, "QLinearConcat": _qlinear_concat},
    "matmul": {"MatMul": _matmul},
    "softmax": {"Softmax": _softmax},
}


def formulations(case: Case, inputs: Sequence[Array], _device: str, threads: int) -> Formulations:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    # Threads spin within a run, but not on into the run of another formulation's session.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    out = np.empty(case.outputs[0].shape, case.outputs[0].dtype.storage)

    def set_up(formulation: _Formulation) -> Ready | None:
        graph = _Graph(case)
        if (output := formulation(graph)) is None:
            return None
        model = graph.serialised(output)
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        binding = session.io_binding()
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in (*inputs, out)]
        for name, value in zip(graph.inputs, values, strict=False):
            binding.bind_ortvalue_input(name, value)
        binding.bind_ortvalue_output(output, values[-1])

        def call() -> object:
            session.run_with_iobinding(binding)
            return values  # a binding does not keep its arrays alive

        def result() -> Array:
            bits_of(out).fill(_SPOILT)
            call()
            return out

        return Ready(call, result)

    return {title: partial(set_up, f) for title, f in _BY_OP.get(case.op.name, {}).items()}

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
from kernelproof.validation.check.defining import file_of

MICROSOFT = "com.microsoft"
_OPSETS = (helper.make_opsetid("", 19), helper.make_opsetid(MICROSOFT, 1))
_IR_VERSION = 9
_FATAL_ONLY = 4
_SPOILT = 0x5B
_ACTIVATIONS = {"relu": "Relu", "logistic": "Sigmoid", "abs": "Abs", "hard_swish": "HardSwish"}


class Graph:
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
            self.node("DequantizeLinear", name, *quantization(spec)) if self.quantized else name
            for name, spec in zip(self.inputs, self.case.inputs, strict=True)
        ]

    def stored(self, real: str) -> str | None:
        if activation := self.op.arguments().get("activation"):
            if activation.name not in _ACTIVATIONS:
                return None
            real = self.node(_ACTIVATIONS[activation.name], real)
        spec = self.case.outputs[0]
        return self.node("QuantizeLinear", real, *quantization(spec)) if self.quantized else real

    def with_quantization(self) -> list[str | Array]:
        """Each input, followed by its scale and zero point."""
        pairs = zip(self.inputs, self.case.inputs, strict=True)
        return [item for name, spec in pairs for item in (name, *quantization(spec))]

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


def quantization(spec: TensorSpec) -> tuple[Array, Array]:
    return np.array(spec.scale, np.float32), np.array(spec.zero_point, spec.dtype.storage)


def formulations(case: Case, inputs: Sequence[Array], _device: str, threads: int) -> Formulations:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    # Threads spin within a run, but not on into the run of another formulation's session.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    out = np.empty(case.outputs[0].shape, case.outputs[0].dtype.storage)

    def set_up(formulation: Callable[[Graph], str | None]) -> Ready | None:
        graph = Graph(case)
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

    own = file_of("validation.bench.peers.onnx_ops", case.op.name).get("FORMULATIONS", {})
    return {title: partial(set_up, formulation) for title, formulation in own.items()}

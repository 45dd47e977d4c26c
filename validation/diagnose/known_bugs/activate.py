import math
from functools import partial
from typing import Any

from kernelproof.activation import ACTIVATIONS, Activation
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.ops.activate import activate
from kernelproof.tensors import Tensor, TensorSpec
from kernelproof.validation.diagnose.known_bugs.variants import Arguments, on_other_arguments


def _computes(name: str, op: Any, x: Tensor) -> Arguments:
    return (op.replace(activation=name), x) if name != op.activation.name else None


def _ignores_parameters(op: Any, x: Tensor) -> Arguments:
    usual = Activation(op.activation.name)
    return (op.replace(activation=usual), x) if usual != op.activation else None


def _swaps_parameters(op: Any, x: Tensor) -> Arguments:
    name, a, b = op.activation.name, op.activation.a, op.activation.b
    return (
        (op.replace(activation=Activation(name, b, a)), x) if name in ("linear", "tanh") else None
    )


def _gelu_by_tanh(calc: Calculator, op: Any, x: Tensor, _output: TensorSpec) -> Any:
    if op.activation.name != "gelu":
        return None
    cubic = calc.add(x, calc.mul(0.044715, calc.mul(x, calc.square(x))))
    gate = calc.add(1.0, calc.tanh(calc.mul(math.sqrt(2 / math.pi), cubic)))
    return calc.mul(calc.mul(0.5, x), gate)


def _gelu_by_logistic(op: Any, x: Tensor) -> Arguments:
    return (op.replace(activation="swish(1.702)"), x) if op.activation.name == "gelu" else None


def _overflows(calc: Calculator, op: Any, x: Tensor, _output: TensorSpec) -> Any:
    """Both terms of the quotient become infinite."""
    name, a, b = op.activation.name, op.activation.a, op.activation.b
    if name not in ("tanh", "logistic", "swish"):
        return None
    power = calc.exp(calc.mul({"tanh": 2 * b, "logistic": 1, "swish": a}[name], x))
    share = calc.div(calc.sub(power, 1.0) if name == "tanh" else power, calc.add(power, 1.0))
    return calc.mul({"tanh": a, "logistic": 1, "swish": x}[name], share)


_CHANGES = {
    "uses the activation's default parameters": _ignores_parameters,
    "swaps the activation's parameters a and b": _swaps_parameters,
    "approximates GELU by x * logistic(1.702 * x)": _gelu_by_logistic,
    **{f"computes {name}": partial(_computes, name) for name in ACTIVATIONS},
}
KNOWN_BUGS = {
    "approximates GELU by its tanh form": _gelu_by_tanh,
    "takes a quotient of exponentials, which overflow or cancel": _overflows,
    **on_other_arguments(activate, _CHANGES),
}

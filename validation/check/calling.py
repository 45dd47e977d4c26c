"""Calls an op's reference and oracle, which may be a user's, and makes sense of what they give."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from kernelproof.device_impl.runtime.loading import users_traceback
from kernelproof.errors import UsageError
from kernelproof.notation import format_shape
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.interval import Interval
from kernelproof.tensors import Tensor, TensorSpec, as_stored
from kernelproof.validation.check.piece import Piece
from kernelproof.validation.oracle import ask


class DefinitionError(UsageError):
    """A reference or an oracle failed, so nothing can be said of the kernel."""


def by_reference(
    reference: Callable[..., Any], calc: Calculator, piece: Piece
) -> tuple[Expected, ...]:
    op, inputs, outputs = piece.op, piece.inputs, piece.outputs
    what = _Described("reference", op, inputs)
    calc = calc.for_types([tensor.dtype for tensor in inputs], [spec.dtype for spec in outputs])
    arguments = (calc, op, *inputs, *outputs)
    with np.errstate(all="ignore"):
        try:
            given = reference(*arguments)
        except Exception as error:
            takes = f"calc, op, {len(inputs)} input(s) and {len(outputs)} output(s)"
            raise _failure(what, error, reference, arguments, takes) from None
        results = zip(_one_each(what, given, len(outputs)), outputs, strict=True)
        return tuple(_as_expected(what, calc, result, output) for result, output in results)


def guarded_oracle(oracle: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(op: Any, *inputs: Any, specs: Sequence[TensorSpec], out_specs: Any = ()) -> Any:
        what = _Described("oracle", op, specs)
        try:
            given = ask(oracle, (op, *inputs), specs, out_specs)
        except Exception as error:
            takes = f"op and {len(inputs)} input(s)"
            raise _failure(what, error, oracle, (op, *inputs), takes) from None
        results = _one_each(what, given, len(op.default_outputs(*specs)))
        if not all(isinstance(result, type(inputs[0])) for result in results):
            raise DefinitionError(f"{what} must give torch tensors, not {type(given).__name__}")
        return tuple(result.detach() for result in results)

    return guarded


@attrs.frozen
class _Described:
    """Put into words only for an error."""

    role: str
    op: Any
    inputs: Sequence[Tensor | TensorSpec]

    def __str__(self) -> str:
        shapes = "+".join(format_shape(each.shape) for each in self.inputs)
        dtype = self.inputs[0].dtype
        return f"the {self.role} of {self.op.name}, on {dtype} inputs of shape {shapes},"


def _failure(
    what: _Described, error: Exception, function: Callable[..., Any], arguments: Any, takes: str
) -> DefinitionError:
    if isinstance(error, TypeError) and "argument" in str(error):
        try:
            inspect.signature(function).bind_partial(*arguments)
        except TypeError:
            return DefinitionError(f"{what} must take {takes}: {error}")
    return DefinitionError(f"{what} raised {users_traceback(error)}")


def _one_each(what: _Described, given: Any, outputs: int) -> tuple[Any, ...]:
    results = given if isinstance(given, tuple) else (given,)
    if len(results) != outputs:
        raise DefinitionError(f"{what} gives {len(results)} result(s) for {outputs} output(s)")
    return results


def _as_expected(what: _Described, calc: Calculator, result: Any, output: TensorSpec) -> Expected:
    if not isinstance(result, Expected | Interval | np.ndarray | np.generic):
        kind = type(result).__name__
        raise DefinitionError(f"{what} must give a result of calc or an array, not {kind}")
    shape = np.shape(result.value) if isinstance(result, Expected) else result.shape
    if shape != output.shape:
        raise DefinitionError(f"{what} gives the shape {shape}, but the output has {output.shape}")
    if isinstance(result, Expected):
        return result
    if isinstance(result, Interval):
        return calc.store(result, output)
    if output.dtype.is_float or result.dtype.kind not in "biu":
        raise DefinitionError(
            f"{what} gives a plain array, which does not say how far a right kernel may be off. "
            "Take the steps with calc, or give calc.within_ulp(values, ulp), calc.exact(values) "
            "or, for values that are only moved, calc.copy(values, out.dtype)"
        )
    try:
        return calc.copy(as_stored(result, output.dtype), output.dtype)
    except UsageError as error:
        raise DefinitionError(f"{what} gives values that do not fit: {error}") from None

"""`@matches`: declares an op by its torch reference, and a function as its kernel."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from types import NoneType
from typing import Any, Literal

import torch

from kernelproof.constraints import read_sizes
from kernelproof.device_impl.backends import as_target, backend_of
from kernelproof.device_impl.declaration import Kernel, kernel, note_if_dropped
from kernelproof.dtypes import DType, as_dtype
from kernelproof.errors import UsageError, unknown
from kernelproof.op import built_in_classes
from kernelproof.signature import Signature, parameter_names
from kernelproof.tensors import TensorSpec
from kernelproof.validation.check.defining import define_op
from kernelproof.validation.matches.adapter import adapter_for
from kernelproof.validation.matches.binding import name_of, require_callable
from kernelproof.validation.matches.cases import choices_for, is_affordable, rows_for
from kernelproof.validation.matches.expecting import by_estimate, is_strict
from kernelproof.validation.matches.function_op import FunctionOp, Matched

# torch's own tensors start at least this aligned, and Triton builds anew for any that does not.
_ALIGNMENT = 16
_SPELLABLE = (int, float, str, NoneType, tuple, Enum, torch.dtype)
_MISTAKEN = {
    **dict.fromkeys(("rtol", "atol"), "it estimates each element's limits"),
    "may_modify": 'say so in `inputs`, as in kp.Operand("rows n", may_modify=True)',
}


def matches(
    reference: Callable[..., Any],
    *,
    inputs: Mapping[str, Any],
    backend: str | Sequence[str] = "torch",
    dtypes: str | Sequence[str] | None = None,
    params: Mapping[str, Any] | None = None,
    backward: bool | Sequence[str] = False,
    where: Callable[..., object] | None = None,
    sizes: Mapping[str, Any] | None = None,
    computed_axes: Mapping[str, Callable[..., int]] | None = None,
    strided: bool | str | Sequence[str] = "any",
    compute: str | None = None,
    name: str | None = None,
    **facts: Any,
) -> Callable[[Callable[..., Any]], Kernel]:
    """Declare that the decorated function gives what `reference` gives, within estimated limits.

    Both take a torch tensor for each of `inputs`, then the `params`.

    Args:
        inputs: by name, each tensor's axes, as in "rows n", or its `Operand`.
        dtypes: the types of the inputs that have none of their own; F32 by default.
        params: by name, the values of each argument that is no tensor.
        backward: judge the gradients of all float inputs too, or of those that are named.
        where: which cases it takes. Its parameters name axes, `params` or `dtype`.
        computed_axes: axes whose extents follow from others, as in {"r": lambda d: d // 2}.
        compute: "F32" demands the strict level of the limits.
        sizes, strided, name, facts: as for `kernel`.
    """
    caller = sys._getframe(1)
    if not isinstance(inputs, Mapping) or not all(
        str(n).lstrip("*").isidentifier() for n in inputs
    ):
        raise UsageError(f'`inputs` names each tensor\'s axes, as in {{"x": "rows n"}}: {inputs!r}')
    for mistaken in facts.keys() & _MISTAKEN:
        raise UsageError(f"matches takes no {mistaken}: {_MISTAKEN[mistaken]}")
    signature = Signature.read(inputs, computed_axes or {})
    values = _listed_values(params or {}, signature)
    types = _types(dtypes, signature)
    wrt = _differentiated(backward, signature)
    require_callable("reference", reference, signature, list(values))
    for target in map(as_target, [backend] if isinstance(backend, str) else backend):
        if backend_of(target) != "torch":
            raise UsageError(f"a function runs on torch:cpu or torch:cuda, not on {target}")

    def declare(given: Callable[..., Any]) -> Kernel:
        unapplied.detach()
        function = given.function if isinstance(given, Kernel) else given
        require_callable("function", function, signature, list(values))
        own_name = name or name_of(function)
        op = _op_class(own_name, inputs, computed_axes or {}, values, caller.f_globals)
        op.matched = Matched(reference, wrt, is_strict(compute), read_sizes(op, sizes), where)
        define_op(
            op,
            reference=by_estimate,
            cases=rows_for(signature, types),
            choices=choices_for(op, types),
            affordable=is_affordable,
        )
        # Gradients are often summed by atomics, in an order that changes from run to run.
        defaults: dict[str, Any] = {"alignment": _ALIGNMENT, "deterministic": not wrt}
        declaration: Any = kernel(
            op,
            backend=backend,
            dtypes=types,
            when=values,
            where=where and _Where(where, [*signature.axes, *values, "dtype"]),
            sizes=sizes,
            name=own_name,
            strided=strided,
            **defaults | facts,
        )
        declared: Kernel = declaration(adapter_for(function, signature), function, caller)
        return declared

    unapplied = note_if_dropped(declare, caller, "kp.matches")
    return declare


def _op_class(
    function_name: str,
    inputs: Mapping[str, Any],
    computed_axes: Mapping[str, Any],
    values: Mapping[str, list[Any]],
    home: Mapping[str, Any],
) -> type[FunctionOp]:
    name = "_".join(re.findall("[a-z0-9]+", function_name.lower()))
    if name in built_in_classes() or not name[:1].isalpha():
        name = f"my_{name}"
    body = {
        "__module__": home.get("__name__", "__main__"),
        "__annotations__": {parameter: _annotation(own) for parameter, own in values.items()},
        **{parameter: own[0] for parameter, own in values.items()},
    }
    for taken in values.keys() & {*dir(FunctionOp), "matched"}:
        raise UsageError(
            f"the parameter {taken} needs another name, since every op has a `{taken}`"
        )
    body |= {"name": name, "inputs": dict(inputs), "computed_axes": computed_axes}
    return type(name, (FunctionOp,), body)


def _listed_values(params: Any, signature: Signature) -> dict[str, list[Any]]:
    if not isinstance(params, Mapping):
        raise UsageError(f'`params` lists each one\'s values, as in {{"eps": [1e-6]}}: {params!r}')
    values = {n: list(v) if isinstance(v, list | range) else [v] for n, v in params.items()}
    for name, own in values.items():
        if not own or name in signature.inputs:
            problem = "is an input too" if own else "has no value"
            raise UsageError(f"the parameter {name} {problem}")
        for value in own:
            if not isinstance(value, _SPELLABLE):
                kinds = "numbers, flags, words, None, tuples, enums and torch's types"
                raise UsageError(f"a case id can spell {kinds}, but not {name}={value!r}")
    return values


def _annotation(values: Sequence[Any]) -> Any:
    """A number's own type, and else the values themselves, which an id spells as they print."""
    kinds = {type(value) for value in values if value is not None}
    if not kinds or not kinds <= {int, float}:
        return Literal[tuple(values)]
    kind = float if float in kinds else int
    return kind | None if None in values else kind


def _types(dtypes: Any, signature: Signature) -> list[DType]:
    own = [operand.dtype for operand in signature.inputs.values()]
    if own[0] and all(own):  # the case is reported under the type of its first input
        return [own[0]]
    listed = dtypes if isinstance(dtypes, list | tuple) else [dtypes or DType.F32]
    types = list(dict.fromkeys(map(as_dtype, listed)))
    for dtype in filter(None, [*types, *own]):
        if dtype.is_fp8:
            remedy = "check it as a kernel of kp.MatMul, kp.Dequantize or an op of your own"
            raise UsageError(f"a function's generated inputs cannot be {dtype}; {remedy}")
        if dtype.is_quantized:
            raise UsageError(f"torch has no {dtype}; give the codes an integer type")
    return types


def _differentiated(backward: Any, signature: Signature) -> tuple[str, ...]:
    operands = signature.inputs.items()
    floats = [name.lstrip("*") for name, o in operands if not o.dtype or o.dtype.is_float]
    if isinstance(backward, bool):
        return tuple(floats) if backward else ()
    named = [backward] if isinstance(backward, str) else list(backward)
    for name in named:
        if name not in floats:
            raise UsageError(unknown("float input in `backward`", name, floats))
    return tuple(named)


class _Where:
    """The `where` of a kernel, made from one that asks for axes and parameters by name."""

    def __init__(self, where: Callable[..., object], known: Sequence[str]) -> None:
        for name in parameter_names(where):
            if name not in known:
                raise UsageError(unknown("parameter of `where`", name, known))
        self.__code__ = getattr(where, "__code__", None)  # the generator tries its numbers

    def __call__(self, op: FunctionOp, *tensors: TensorSpec) -> bool:
        return op.is_wanted(*op.inputs_among(tensors))

"""The adapter through which a worker calls a declared function."""

import inspect
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from kernelproof.device_impl.runtime.device import Device, DeviceTensor
from kernelproof.device_impl.runtime.fences import Role
from kernelproof.dtypes import Array, DType
from kernelproof.errors import Unsupported, UsageError
from kernelproof.signature import Signature
from kernelproof.strides import DENSE
from kernelproof.tensors import TensorSpec
from kernelproof.validation.matches.allocations import FencedAllocations
from kernelproof.validation.matches.function_op import FunctionOp
from kernelproof.validation.matches.running import Call

# What torch's allocators promise and a kernel's widest access may need: AVX-512 on a CPU, and
# 128 bits on a GPU. More would only hide small overreads from the guard page.
_ALIGNMENT_ON_CPU, _ALIGNMENT_ON_GPU = 64, 16
_REFUSALS = (AssertionError, ValueError, NotImplementedError)


def adapter_for(function: Callable[..., Any], signature: Signature) -> Callable[..., None]:
    def adapter(device: Device, op: FunctionOp, *tensors: DeviceTensor) -> None:
        _run(function, device, op, tensors)

    # A worker calls the tensors by the names of the adapter's parameters.
    needed = [name for name, o in signature.inputs.items() if not o.optional and name[0] != "*"]
    kind = inspect.Parameter
    named = [kind(name, kind.POSITIONAL_OR_KEYWORD) for name in ("_device", "_op", *needed)]
    adapter.__signature__ = inspect.Signature([*named, kind("_others", kind.VAR_POSITIONAL)])  # type: ignore[attr-defined]
    return adapter


def _run(
    function: Callable[..., Any], device: Device, op: FunctionOp, tensors: tuple[DeviceTensor, ...]
) -> None:
    specs = op.inputs_among([TensorSpec(tensor.shape, tensor.dtype) for tensor in tensors])
    inputs, outputs = tensors[: len(specs)], tensors[len(specs) :]
    contract = op.contract(*specs)
    arguments = [tensor.array for tensor in inputs]
    place = arguments[0].device
    poisons = [output.host.copy() for output in outputs]
    poison_byte = Role.INPUT.value[inputs[0].allocation.placement.canary]
    # A function lays its results out as it likes. The views of the case go to their gradients.
    upstream = [
        None if values is None else output.array.copy_(values)
        for values, output in zip(contract.upstream(place), outputs, strict=False)
    ]
    call = Call(op.bound(function), contract, arguments, upstream)
    try:
        with (
            # A driver serves one thread, and a GPU's backward pass would allocate from another.
            torch.autograd.set_multithreading_enabled(False),
            FencedAllocations(place, partial(_fenced, device), poisons, poison_byte),
        ):
            results = call.checked_outputs()
    except Exception as error:
        if refusal := _refusal(error):
            raise Unsupported(refusal) from error
        raise
    for output, result in zip(outputs, results, strict=True):
        output.array.copy_(result.detach())
    device.launches.append(call.bare)


def _fenced(device: Device, name: str, size: int, poison: Array | None) -> torch.Tensor:
    alignment = _ALIGNMENT_ON_GPU if device.info.is_gpu else _ALIGNMENT_ON_CPU
    spec, blank = TensorSpec((size,), DType.U8), poison is not None
    tensor = device.allocate(name, spec, DENSE, Role.SCRATCH, alignment=alignment, blank=blank)
    tensor.allocation.reusable = False  # the function may keep it, as a table or a workspace
    if blank:
        tensor.host[...] = poison
    fenced: torch.Tensor = tensor.array
    return fenced


def _refusal(error: BaseException) -> str | None:
    """The message of an exception by which a function declines a case on purpose."""
    if type(error).__name__ == "CompileTimeAssertionFailure":  # Triton's `static_assert`
        return f"static_assert: {getattr(error, 'error_message', '')}"
    if type(error).__name__ == "CompilationError" and error.__cause__:
        is_nested = not isinstance(error.__cause__, _REFUSALS)
        return _refusal(error.__cause__) if is_nested else None
    if isinstance(error, UsageError) or not isinstance(error, _REFUSALS):
        return None
    message = str(error).partition("\n")[0] or traceback.extract_tb(error.__traceback__)[-1].line
    return f"{type(error).__name__}: {message}"

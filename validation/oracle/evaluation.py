"""Takes stored values to an oracle, and its results back to stored values."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from kernelproof.dtypes import Array
from kernelproof.op import Op
from kernelproof.tensors import Tensor, TensorSpec
from kernelproof.validation.oracle import ask, blocks
from kernelproof.validation.oracle.fp8 import encoded
from kernelproof.validation.oracle.storage import as_numpy, as_torch, torch_type


def evaluate(
    oracle: Callable[..., Any], op: Op, inputs: Sequence[Tensor], outputs: Sequence[TensorSpec]
) -> list[Array]:
    with one_thread():
        results = ask(oracle, (op, *map(_real, inputs)), [t.spec for t in inputs], outputs)
        results = results if isinstance(results, tuple) else (results,)
        return [_stored(result, spec) for result, spec in zip(results, outputs, strict=True)]


@contextmanager
def one_thread() -> Iterator[None]:
    """torch's idle threads spin, on the cores that kernels and other workers need."""
    threads = torch.get_num_threads()
    if threads == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _real(tensor: Tensor) -> torch.Tensor:
    stored = as_torch(np.array(tensor.array, order="C"), tensor.spec)
    if tensor.dtype.is_block:
        return blocks.decoded(stored, tensor.spec)
    if tensor.dtype.is_integer:
        return stored
    if tensor.dtype.is_float and not tensor.dtype.is_fp8:
        return stored.double()
    scale, zero_point = _quantization(tensor.spec)
    return stored.double().sub_(zero_point).mul_(scale)


def _stored(real: torch.Tensor, spec: TensorSpec) -> Array:
    if spec.dtype.is_fp8:
        real = real if real.dtype == torch_type(spec) else encoded(real, spec)
    elif spec.dtype.is_quantized:
        scale, zero_point = _quantization(spec)
        real = (real / scale).round_().add_(zero_point).nan_to_num_().clamp_(*spec.dtype.limits)
    return as_numpy(real.to(torch_type(spec)).contiguous(), spec)


def _quantization(spec: TensorSpec) -> tuple[Any, Any]:
    if spec.channel_axis is None:
        return spec.quantization
    shape = [-1 if axis == spec.channel_axis else 1 for axis in range(len(spec.shape))]
    scale, zero = (torch.tensor(q, dtype=torch.float64).view(shape) for q in spec.quantization)
    return scale, zero

"""Sums and dot products, whose error depends on their terms."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kernelproof.reference.bounds.formats import FORMATS
from kernelproof.validation.estimate.noise import Noise, deviation
from kernelproof.validation.estimate.rules import moves, softmax
from kernelproof.validation.estimate.rules.indices import with_doubtful_indices, with_exact_indices
from kernelproof.validation.estimate.rules.rows import Args, by_row, call, converted, each, pairs
from kernelproof.validation.estimate.tape import Ref, Step

# The operands that make up the terms. The operation is linear in each of them.
_PRODUCTS = {
    "mm": ("self", "mat2"),
    "bmm": ("self", "mat2"),
    "mv": ("self", "vec"),
    "dot": ("self", "tensor"),
    "convolution": ("input", "weight", "bias"),
    "convolution_backward": ("grad_output", "input", "weight"),
}
_AVERAGES = {
    **dict.fromkeys(("avg_pool2d", "avg_pool3d"), ("self",)),
    **dict.fromkeys(("_adaptive_avg_pool2d", "_adaptive_avg_pool3d"), ("self",)),
    **{
        f"{name}_backward": ("grad_output",)
        for name in (
            *("avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d"),
            *("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"),
        )
    },
}
TERMS: dict[str, tuple[str, ...]] = {
    **_PRODUCTS,
    **_AVERAGES,
    **dict.fromkeys(("sum", "cumsum", "col2im"), ("self",)),
    **dict.fromkeys(("scatter_add", "scatter_reduce"), ("self", "src")),
    **dict.fromkeys(("index_add", "index_reduce"), ("self", "source")),
    **dict.fromkeys(("index_put", "_unsafe_index_put"), ("self", "values")),
    "unfold_backward": ("grad_in",),
    **{
        f"{name}{rank}d_backward": ("grad_output",)
        for name in ("upsample_nearest", "reflection_pad", "replication_pad")
        for rank in (1, 2, 3)
    },
}
CHAINS = ("prod", "cumprod", "logcumsumexp")

# The standard deviation of a sum of n terms, in units of one rounding's, is the total of these.
# Each is what adding one term after another gives on the data named; other orders do better.
_RANDOM_SIGNS = 0.7  # times the root of n and the root of the squared terms
_SORTED_SIGNS = 0.25  # times the root of n and the sum of the terms' sizes
_EQUAL_TERMS = 0.15  # times n and the result, since each addition rounds the same way
_LONGEST_RUN = 4096  # kernels split longer sums, so the last of these grows more slowly from here


def add_up(step: Step, args: Args, noise: Noise) -> Any:
    given, args = args, with_exact_indices(step, args)
    if not step.result.dtype.is_floating_point:
        return moves.discrete(step, given, noise) if _scatters(step) else _count(step, args, noise)
    names = TERMS[step.name]
    exact = each(lambda x: x[0], args)
    for name in names:
        if args.get(name) is not None:
            exact[name] = exact[name].double()
            args[name] = _narrowed(
                step, step.args[name], moves.as_number(step.args[name], args[name], noise), noise
            )

    def of_terms(function: Callable[[Tensor], Tensor]) -> Any:
        changed = {name: function(exact[name]) for name in names if exact.get(name) is not None}
        return _as_tuple(call(step, exact | changed))

    measures = map(of_terms, (torch.abs, torch.square, lambda x: (x != 0).double()))
    results = []
    for ref, value, *of_result in zip(
        step.results, _as_tuple(by_row(step, args)), *measures, strict=True
    ):
        if ref is not None:
            value = _summed(step, ref, value, noise, *of_result)
            if step.name == "sum":
                value = softmax.regrouped(step, step.args["self"], args["self"], value, noise)
            value = with_doubtful_indices(step, given, value, noise)
        results.append(value)
    return tuple(results)


def _scatters(step: Step) -> bool:
    return "index" in step.args or "indices" in step.args


def _count(step: Step, args: Args, noise: Noise) -> Any:
    """Integers add up exactly, though some may differ from sample to sample."""
    args = converted(partial(moves.as_count, noise=noise), step, args)
    varying = any(value.is_floating_point() for _, value in pairs(step, args))
    if varying:
        args = each(Tensor.double, args) | ({"dtype": torch.float64} if "dtype" in args else {})
    return by_row(step, args)


def _as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _narrowed(step: Step, ref: Ref, term: Tensor, noise: Noise) -> Tensor:
    """A kernel may scale a factor first, or keep partial sums in the tensors' type."""
    multiply = noise.arithmetic.multiply
    if multiply and step.name in _PRODUCTS:
        # Matrix units cut off the low bits for TF32, which makes all factors too small.
        term = noise.rounded(term, FORMATS[multiply], shared=1.3 if multiply == "TF32" else 0)
    narrow = noise.narrow(step.result)
    rounded_already = len(term) > 1 and ref.history.rounded and noise.narrow(ref) is narrow
    return noise.rounded(term, narrow) if narrow and not rounded_already else term


def _summed(
    step: Step, ref: Ref, value: Tensor, noise: Noise, sizes: Tensor, squares: Tensor, n: Tensor
) -> Tensor:
    accumulate = noise.arithmetic.accumulate
    accumulator = FORMATS[accumulate] if accumulate else noise.wide
    if accumulator.precision > noise.wide.precision:
        accumulator = noise.wide  # the terms themselves are still computed in F32
    if step.name in _AVERAGES:
        source, target = math.prod(next(step.operands).shape), math.prod(ref.shape)
        window = math.prod(step.args.get("kernel_size", ()))
        n = torch.full_like(n, max(source / target, target / source, window, 4))
    n, sizes = n.abs(), sizes.abs()
    drift = (n * n.clamp(max=_LONGEST_RUN)).sqrt() * value[0].abs() * _EQUAL_TERMS
    walk = n.sqrt() * (squares.abs().sqrt() * _RANDOM_SIGNS + sizes * _SORTED_SIGNS)
    # Terms that underflow may all be lost.
    lost = sizes.minimum(n * max(noise.underflow(accumulator), noise.underflow(noise.wide)))
    error = (drift + walk) * deviation(accumulator) + lost
    value = noise.rounded(value, noise.narrow(ref) or noise.wide, error)
    # Whether a partial sum overflows depends on the order of the terms.
    return noise.doubted(noise.overflowed(value, ref), sizes > accumulator.largest)


def chain(step: Step, args: Args, noise: Noise) -> Tensor:
    """Each of n steps rounds a running result."""
    value, shape = by_row(step, each(Tensor.double, args)), step.args["self"].shape
    n = shape[args["dim"]] if "dim" in args and shape else math.prod(shape)
    size = value[0].abs() + (step.name == "logcumsumexp") * noise.arithmetic.limit("exp", "F32")
    format = noise.narrow(step.result) or noise.wide
    error = size * math.sqrt(n) * deviation(format)
    return noise.overflowed(noise.rounded(value, format, error), step.result)

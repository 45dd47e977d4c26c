"""Data as it enters the tape, and conversions between types."""

import math

import torch
from torch import Tensor

from kernelproof.validation.estimate.noise import Noise, format_of
from kernelproof.validation.estimate.rules.edges import across
from kernelproof.validation.estimate.rules.moves import as_count, as_number
from kernelproof.validation.estimate.rules.rows import Args, doubts, varies
from kernelproof.validation.estimate.tape import NARROW, NoRule, Step

_COMPUTED_IN = (*NARROW, torch.float32, torch.float64)


def given(step: Step, args: Args, noise: Noise) -> Tensor:
    data: Tensor = args["data"].to(noise.device)[None]
    if not data.is_floating_point():
        return data.clone()
    value = data.to(torch.float64, copy=True)
    if data.dtype in _COMPUTED_IN and format_of(data.dtype).name in noise.arithmetic.flushed:
        subnormal = (value != 0) & (value.abs() < format_of(data.dtype).smallest_normal)
        if subnormal.any():
            flushes = noise.per_row([n % 2 for n in noise.samples], value).bool()
            return torch.where(flushes & subnormal, 0, value)
    return value


def made(step: Step, args: Args, noise: Noise) -> Tensor:
    """What `full` or `linspace` makes is rounded already, and a kernel may round it otherwise."""
    value, dtype = given(step, args, noise), step.result.dtype
    if dtype not in _COMPUTED_IN or (value == value.round()).all():
        return value
    return noise.rounded(value, format_of(dtype))


def saved(step: Step, args: Args, noise: Noise) -> Tensor:
    """At the lenient level every step has rounded its result already."""
    x: Tensor = args["self"]
    return noise.rounded(x, format_of(step.args["dtype"])) if noise.strict else x.clone()


def cast(step: Step, args: Args, noise: Noise) -> Tensor:
    name = "src" if step.name == "copy" else "self"
    source, target = step.args[name], step.result
    x: Tensor = args[name]
    if source.shape != target.shape:
        same_size = math.prod(source.shape) == math.prod(target.shape)
        padded = (*[1] * (len(target.shape) - len(source.shape)), *source.shape)
        x = x.reshape(len(x), *(target.shape if same_size else padded)).expand(-1, *target.shape)
    if source.dtype == target.dtype:
        return x.clone()
    if source.dtype == torch.bool and not target.dtype.is_floating_point:
        return as_count(source, x, noise).clone()
    if target.dtype == torch.bool:
        return noise.doubted(x != 0, doubts(x))
    if not target.dtype.is_floating_point:
        return _to_integer(step, x, noise) if x.is_floating_point() else x.to(target.dtype)
    x = as_number(source, x, noise).clone()
    if target.dtype not in _COMPUTED_IN:
        # An 8-bit float is a quantization that the kernel must make too, not an error it may make.
        return across(step, lambda x: x.to(target.dtype).double(), x, noise)
    if step.name == "assign" or target.storage not in noise.computed_with:
        return noise.overflowed(x, target)
    format = format_of(target.dtype)
    finest = noise.narrow(source) or noise.wide if len(x) > 1 and source.history.rounded else None
    widens = source.dtype in _COMPUTED_IN and format_of(source.dtype).precision < format.precision
    fits = len(x) == 1 and bool((x.to(target.dtype) == x).all())
    if not (widens or fits or (finest and finest.precision <= format.precision)):
        x = noise.rounded(x, format)
    return noise.overflowed(x, target)


def _to_integer(step: Step, x: Tensor, noise: Noise) -> Tensor:
    """Out of the type's range the result is undefined."""
    source, info = [*step.operands][-1], torch.iinfo(step.result.dtype)
    # Whole numbers, as after `round`, lie on the edges of `trunc` but have no error to cross them.
    whole = not source.dtype.is_floating_point or bool((x.nan_to_num() % 1 == 0).all())
    value = x if whole else across(step, torch.trunc, x, noise)
    undefined = ~((value >= info.min) & (value <= info.max))
    return noise.doubted(value.masked_fill(undefined, 0), undefined.any(0))


def reinterpret(step: Step, args: Args, noise: Noise) -> Tensor:
    source, x = step.args["self"], args["self"]
    if varies(x).any():
        raise NoRule("Tensor.view(dtype)", "reads the bits of a computed value")
    value: Tensor = x[0].to(source.dtype).contiguous().view(step.result.dtype)[None]
    return value.double() if value.is_floating_point() else value.clone()

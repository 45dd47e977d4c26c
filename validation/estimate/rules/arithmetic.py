"""Pointwise arithmetic and functions, each of which rounds its result."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kernelproof.reference.bounds.accuracy import FAST_MATH
from kernelproof.reference.bounds.formats import F32, Format
from kernelproof.validation.estimate.noise import Noise, deviation, finite
from kernelproof.validation.estimate.rules import softmax
from kernelproof.validation.estimate.rules.moves import as_number
from kernelproof.validation.estimate.rules.rows import Args, aligned, call, converted
from kernelproof.validation.estimate.tape import Step

# Each operation, and the function in `ULP_LIMITS` whose limit it has. Those that have no row of
# their own there take that of one whose OpenCL limit is no tighter.
FUNCTIONS = {
    name: function
    for function, names in {
        "add": "add sub rsub",
        "mul": "mul ldexp",
        "div": "div reciprocal",
        "sqrt": "sqrt",
        "rsqrt": "rsqrt",
        "pow": "pow",
        "exp": "exp exp2 expm1 sigmoid",
        "log": "log log2 log10 log1p",
        "sin": "sin asin acos sinh cosh asinh acosh hypot",
        "cos": "cos",
        "tanh": "tanh tan atan atan2 atanh",
        "erf": "erf erfc erfinv lgamma",
    }.items()
    for name in names.split()
}
# Kernels build these from exp, as 2 * sigmoid(2x) - 1 for one, which cancels near a result of 0.
_ABSOLUTE = frozenset({"tanh", "erf", "lgamma"})
_POWERS: dict[float, str] = {0: "mul", 1: "mul", 2: "mul"}
_EXPONENTIALS = ("exp", "exp2", "pow")


def compute(step: Step, args: Args, noise: Noise) -> Tensor:
    args = aligned(step, converted(partial(as_number, noise=noise), step, args))
    value: Tensor = call(step, args)
    function, narrow = FUNCTIONS[step.name], noise.narrow(step.result)
    format = narrow or noise.wide
    if step.name == "pow" and isinstance(args["exponent"], int | float):
        function = _POWERS.get(args["exponent"], function)
    operands = [x[0] if isinstance(x, Tensor) else x for x in args.values() if x is not None]
    if function in ("add", "mul") and len(value) == 1 and _small_integers(format, value, *operands):
        return softmax.with_edge_cases(step, args, value, noise)
    if function == "add":
        other = _of_terms(step, args, noise, narrow)
    else:
        other = _of_function(step.name, function, operands, value[0], noise, narrow)
    if step.result.history.normalized:
        other = other + finite(softmax.from_logarithm(value[0], format))
    value = noise.overflowed(noise.rounded(value, format, other), step.result)
    return softmax.with_edge_cases(step, args, value, noise)


def _small_integers(format: Format, *values: Any) -> bool:
    """Such arithmetic is exact in any order, and masks rely on that: `(1 - mask) * -1e9`."""
    most = 2.0 ** (format.precision - 2)
    tensors = map(torch.as_tensor, values)
    return all(bool((x == x.double().clamp(-most, most).round()).all()) for x in tensors)


def _of_terms(step: Step, args: Args, noise: Noise, narrow: Format | None) -> Tensor:
    """A kernel may add in another order, or scale the terms first. Either rounds at their size."""
    a, b = (
        x[0] if isinstance(x, Tensor) else torch.tensor(float(x), dtype=torch.float64)
        for x in (args["self"], args["other"])
    )
    alpha = args.get("alpha", 1)
    a, b = (a * alpha, b) if step.name == "rsub" else (a, b * alpha)
    size = a.to(noise.device).hypot(b.to(noise.device))
    if narrow and not (step.name == "sub" and step.result.history.shift):
        return size * (deviation(narrow) / 2)
    return size * deviation(noise.wide)


def _of_function(
    name: str, function: str, operands: list[Any], y: Tensor, noise: Noise, narrow: Format | None
) -> Tensor:
    """The standard deviation of a function's error, where its limit is beyond one rounding."""
    arithmetic, wide = noise.arithmetic, noise.wide
    ulp = arithmetic.limit(function, wide.name)
    if name == "sigmoid":
        ulp += arithmetic.limit("div", wide.name)
    size = y.abs().clamp(min=1) if name in _ABSOLUTE else y.abs()
    spread = size * ((2 * ulp - 1) * deviation(wide))
    if arithmetic.fast_math and wide is F32 and function != "mul":
        spread += _of_fast_math(name, operands, size) / math.sqrt(3)
    if name == "sigmoid":  # 1 / (1 + exp(-x)) is 0 once exp overflows
        spread += size * (size < (narrow or wide).smallest_normal)
    if narrow:
        # Without a declared limit, a 16-bit function is taken to be computed in F32 and rounded.
        declared = [u for f, dtype, u in arithmetic.ulp if (f, dtype) == (function, narrow.name)]
        spread += y.abs() * ((2 * max(declared, default=0.5) - 1) * deviation(narrow))
    return spread


def _of_fast_math(name: str, operands: list[Any], size: Tensor) -> Any:
    """The largest error that a GPU's intrinsic adds to the usual limit."""
    x = abs(operands[0])
    per_unit = size * (FAST_MATH.exp_ulp_per_unit * 2 * F32.unit_roundoff)
    if name in _EXPONENTIALS:
        flushed = size * (size < F32.smallest_normal)
        in_logarithm = size * abs(operands[1]) * FAST_MATH.log_near_one if name == "pow" else 0
        return per_unit * finite(size.log().abs()) + flushed + in_logarithm
    if name == "sigmoid":
        return per_unit * x * (1 - size)
    if name in ("log", "log2", "log10"):
        return ((x >= 0.5) & (x <= 2)) * FAST_MATH.log_near_one
    if name in ("sin", "cos"):
        return (x * FAST_MATH.sine_per_unit).clamp(min=FAST_MATH.sine)
    return 0

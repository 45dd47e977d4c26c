from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array, DType
from kernelproof.ops.elementwise import Elementwise
from kernelproof.reference.bounds.calculator import Calculator
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.interval import Interval
from kernelproof.reference.ops.activation import activated
from kernelproof.tensors import Tensor, TensorSpec

# Fixed-point kernels shift addends left by 15 bits or more, so they round three times out there.
_ALIGNED_ADDEND_STEP = 2.0**-12


def elementwise(
    calc: Calculator, op: Elementwise, x: Tensor, y: Tensor, output: TensorSpec
) -> Expected:
    if output.dtype.is_integer:
        return _of_integers(calc, op, x.array, y.array, output.dtype)
    result = _REAL[op.kind](calc, calc.load(x), calc.load(y))
    if op.kind == "power" and x.dtype.is_float:
        # NaN ** 0 and 1 ** NaN are 1, but IEEE 754 says so of a quiet NaN only.
        result = attrs.evolve(result, nan=result.nan | _signals(x.array) | _signals(y.array))
    result = activated(calc, op.activation, result)
    if output.dtype.is_float:
        return calc.store(result, output)
    if op.kind == "div":
        result = result.freed(y.array == y.zero_point)
    return calc.store(result, output, (x.array, y.array), _integer_scales(op, x.scale, y.scale))


def _signals(values: Array) -> Any:
    """Where a NaN lacks the bit that makes it quiet."""
    bits = f"u{values.itemsize}"
    quiet = np.array(np.nan, values.dtype).view(bits)
    return np.isnan(values) & (values.view(bits) & quiet != quiet)


_REAL: dict[str, Callable[[Calculator, Interval, Interval], Interval]] = {
    "add": Calculator.add,
    "sub": Calculator.sub,
    "mul": Calculator.mul,
    "div": Calculator.div,
    "min": Calculator.minimum,
    "max": Calculator.maximum,
    "squared_diff": lambda calc, x, y: calc.square(calc.sub(x, y)),
    "power": Calculator.pow,
    "prelu": lambda calc, x, y: calc.by_sign(x, x, calc.mul(x, y)),
}


def _integer_scales(op: Elementwise, x: float, y: float) -> tuple[float, ...]:
    if op.kind in ("add", "sub"):
        return (max(x, y) * _ALIGNED_ADDEND_STEP,)
    return {"mul": (x * y,), "prelu": (x, x * y)}.get(op.kind, (x, y))


_WHOLE: dict[str, Callable[[Array, Array], Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "squared_diff": lambda x, y: (x - y) * (x - y),
    "prelu": lambda x, y: np.where(x > 0, x, x * y),
    "and": lambda x, y: (x != 0) & (y != 0),
    "or": lambda x, y: (x != 0) | (y != 0),
}


def _of_integers(calc: Calculator, op: Elementwise, x: Array, y: Array, dtype: DType) -> Expected:
    shape = np.broadcast_shapes(x.shape, y.shape)
    least, greatest = dtype.limits
    result_bits = 8 * dtype.itemsize * (2 if op.kind in ("mul", "squared_diff", "prelu") else 1)
    wide = np.int64 if result_bits < 64 else object  # Python's integers cannot overflow
    x, y = np.atleast_1d(x).astype(wide), np.atleast_1d(y).astype(wide)
    undefined: Any = False
    if op.kind == "div":
        undefined = ((y == 0) | ((x == least) & (y == -1))).reshape(shape)
        exact = _divided(x, np.where(y == 0, 1, y), op.int_division)
    else:
        exact = _WHOLE[op.kind](x, y).astype(wide)
    if op.overflow == "saturate":
        fitted = np.minimum(np.maximum(exact, least), greatest)
    else:
        fitted = (exact - least) % (greatest - least + 1) + least
    expected = calc.copy(fitted.astype(dtype.storage).reshape(shape), dtype)
    return attrs.evolve(expected, free=undefined)


def _divided(x: Array, y: Array, rule: str) -> Any:
    if rule == "floor":
        return x // y
    magnitude = np.abs(x) // np.abs(y)
    return np.where((x < 0) != (y < 0), -magnitude, magnitude)

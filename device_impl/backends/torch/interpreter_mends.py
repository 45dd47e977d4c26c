"""Makes Triton's interpreter compute as a GPU does where it would blame a right kernel.

It keeps BF16 values as integers and multiplies those, truncates where a GPU rounds, leaves float
arguments as Python's, and has none of libdevice's functions.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from kernelproof.dtypes import Array, DType, bits_of

_LIBDEVICE: Mapping[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10")},
    **{name: getattr(np, name) for name in ("log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("sqrt", "cbrt", "floor", "ceil", "trunc", "rint")},
    **{name: getattr(np, name) for name in ("abs", "fmod", "hypot", "copysign")},
    **{name: getattr(np, f"arc{name[1:]}") for name in ("asin", "acos", "atan", "atan2")},
    **{name: np.vectorize(getattr(math, name), [float]) for name in ("erf", "erfc")},
    "fast_expf": np.exp,
    "fast_logf": np.log,
    "fast_dividef": np.divide,
    "div_rn": np.divide,
    "pow": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def mends(interpreter: Any) -> Iterator[tuple[Any, str, Any]]:
    """Each attribute to replace, by its owner and its name."""
    tl, builder = interpreter.tl, interpreter.InterpreterBuilder
    numpy_type, converted = interpreter._get_np_dtype, interpreter._implicit_cvt
    to_float, plain_sum = builder.create_fp_to_fp, interpreter.ReduceOps.sum

    @cache
    def element_storage(dtype: Any) -> Any:
        return DType.BF16.storage if dtype == tl.bfloat16 else numpy_type(dtype)

    def storage(dtype: Any) -> Any:
        return np.dtype(np.uint64) if dtype.scalar.is_ptr() else element_storage(dtype.scalar)

    def cast(_self: Any, source: Any, dtype: Any) -> Any:
        return interpreter.TensorHandle(source.data.astype(storage(dtype)), dtype.scalar)

    def float_cast(self: Any, source: Any, dtype: Any, rounding: Any) -> Any:
        rounds_down = rounding == interpreter._ir.ROUNDING_MODE.RTZ
        if rounds_down or min(t.scalar.primitive_bitwidth for t in (source.dtype, dtype)) == 8:
            return to_float(self, source, dtype, rounding)
        return cast(self, source, dtype)

    def argument(value: Any) -> Any:
        if not isinstance(value, float):
            return converted(value)
        return tl.tensor(interpreter.interpreter_builder.get_fp32(value), tl.float32)

    def total(self: Any, values: Any) -> Any:
        """In a tree, as on a GPU. One term after another, a narrow sum would stall."""
        data = values.handle.data
        if not values.dtype.is_floating() or self.axis is None or data.shape[self.axis] == 1:
            return plain_sum(self, values)
        while data.shape[self.axis] > 1:
            data = np.add(*np.split(data, 2, self.axis))
        return self.to_tensor(data if self.keep_dims else data.squeeze(self.axis), values.dtype)

    # Outside of debugging nothing reads the tests for overflow, which take a third of the time.
    options = interpreter.interpreter_builder.options
    options = dataclasses.replace(options, sanitize_overflow=options.debug)
    yield interpreter.interpreter_builder, "options", options
    yield interpreter, "_get_np_dtype", storage
    yield interpreter, "_implicit_cvt", argument
    yield interpreter, "_interpreter", _Memory(interpreter._interpreter)
    yield builder, "cast_impl", cast
    yield builder, "create_fp_to_fp", float_cast
    yield interpreter.ReduceOps, "sum", total


class _Memory:
    """Stands in for the interpreter's compiled part, which knows only numpy's own types."""

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)

    def load(self, places: Array, mask: Array, other: Array, dtype: np.dtype[Any]) -> Array:
        bits = bits_of(other.astype(dtype, copy=False))
        return np.asarray(self._compiled.load(places, mask, bits, bits.dtype)).view(dtype)

    def store(self, places: Array, values: Array, mask: Array) -> None:
        self._compiled.store(places, bits_of(values), mask)

    def atomic_rmw(self, kind: Any, places: Array, values: Array, mask: Array, order: Any) -> Any:
        """In BF16 it is an addition, which rounds after each term."""
        if values.dtype.name != DType.BF16.traits.storage:
            return self._compiled.atomic_rmw(kind, places, values, mask, order)
        old, waiting = np.zeros_like(values), np.broadcast_to(mask, places.shape).copy()
        while waiting.any():
            now, indices = np.zeros_like(waiting), np.flatnonzero(waiting)
            now.flat[indices[np.unique(places.flat[indices], return_index=True)[1]]] = True
            old = self.load(places, now, old, values.dtype)
            self.store(places, old + values, now)
            waiting &= ~now
        return old


def library_functions(interpreter: Any, names: Mapping[str, Any]) -> dict[str, Any]:
    """For each of a module's globals that is libdevice or one of its functions, a working one."""
    found: dict[str, Any] = {}
    for name, value in names.items():
        if isinstance(value, ModuleType) and value.__name__.endswith(".libdevice"):
            found[name] = _Libdevice(interpreter)
        elif str(getattr(value, "__module__", "")).endswith(".libdevice") and callable(value):
            found[name] = partial(_elementwise, interpreter, value.__name__)
    return found


class _Libdevice:
    def __init__(self, interpreter: Any) -> None:
        self._interpreter = interpreter

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(_elementwise, self._interpreter, name)


def _elementwise(interpreter: Any, name: str, *operands: Any) -> Any:
    if name not in _LIBDEVICE:
        raise NotImplementedError(f"libdevice.{name}")
    tensors = [interpreter.interpreter_semantic.to_tensor(operand) for operand in operands]
    values = _LIBDEVICE[name](*(tensor.handle.data.astype(np.float64) for tensor in tensors))
    first, widest = tensors[0], max(tensors, key=lambda tensor: len(tensor.shape))
    handle = interpreter.TensorHandle(values.astype(first.handle.data.dtype), first.dtype)
    kind = interpreter.tl.block_type(first.dtype, [*values.shape]) if widest.shape else first.dtype
    return interpreter.tl.tensor(handle, kind)

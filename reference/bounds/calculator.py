"""The building blocks of bounds: arithmetic that follows every error a right kernel may make."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from kernelproof.arithmetic import ULP_LIMITS, Arithmetic
from kernelproof.dtypes import Array, DType
from kernelproof.ops.parameters import choice
from kernelproof.reference.bounds import extremes, sums
from kernelproof.reference.bounds import rounding as storing
from kernelproof.reference.bounds.accuracy import beyond_the_divisors_range
from kernelproof.reference.bounds.dots import Dots, Product
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import F32, F64, FORMATS, Format, gamma
from kernelproof.reference.bounds.interval import Interval, image, where
from kernelproof.reference.bounds.precision import Precision
from kernelproof.tensors import Tensor, TensorSpec

Operand: TypeAlias = Interval | Tensor | float | Array
_erf = np.vectorize(math.erf, otypes=[np.float64])


@attrs.define
class _History:
    """What the last rounding needs to know of the steps before it."""

    values: str | None = None
    """The generator that the inputs came from, if any."""
    scales: list[Any] = attrs.field(factory=list)
    dyadic: bool = True
    """Whether all factors were powers of two, so that every kernel meets a tie exactly."""

    def scaled_by(self, factor: Any) -> None:
        self.dyadic = self.dyadic and bool(np.all(np.abs(np.frexp(factor)[0]) % 0.5 == 0))


class Calculator:
    """Works through an op's formula on intervals, for one kernel on one device.

    Each step admits its result rounded to any type that the kernel may compute in, or not rounded
    at all, as in a fused multiply-add. Operands may be intervals, input tensors or constants.
    """

    def __init__(self, arithmetic: Arithmetic, dtype: str, values: str | None = None) -> None:
        if arithmetic.accumulate and dtype not in FORMATS and not arithmetic.dequantize_first:
            arithmetic = attrs.evolve(arithmetic, accumulate=None)  # it speaks of floats alone
        self.arithmetic = arithmetic
        own = FORMATS.get(dtype, F32)
        self.formats: tuple[Format, ...] = (own,) if own in (F32, F64) else (F32, own)
        self._history = _History(values)

    @property
    def accumulator(self) -> "Calculator":
        """A calculator for the steps that a kernel takes in the type in which it sums."""
        wide = Calculator(self.arithmetic, self.arithmetic.accumulate or self.formats[0].name)
        if wide.formats == (F64,) != self.formats:
            wide.formats = (F32, F64)  # C takes a product of floats in F32, whatever it is added to
        wide._history = self._history
        return wide

    @property
    def _precision(self) -> Precision:
        return Precision(self.arithmetic, tuple(sorted(self.formats, key=lambda f: -f.precision)))

    @property
    def narrowest(self) -> Format:
        return min(self.formats, key=lambda format: format.precision)

    @property
    def unit_roundoff(self) -> float:
        """The relative error of one rounding in the narrowest type."""
        truncates = self.narrowest.name in self.arithmetic.truncated
        return self.narrowest.unit_roundoff * (2 if truncates else 1)

    def load(self, tensor: Tensor) -> Interval:
        """A tensor's real values, as a kernel may see them."""
        stored = tensor.array.astype(np.float64)
        if not tensor.dtype.is_quantized:
            return self._flushed(Interval.point(stored), tensor.dtype)
        scale, zero = (tensor.spec.along_channels(q) for q in tensor.spec.quantization)
        return self.rescaled(stored, -zero, scale)

    def rescaled(self, integers: Array, offset: Any, scale: Any) -> Interval:
        """`(integers + offset) * scale`, such as codes or an integer accumulator as real values."""
        self._history.scales.append(np.max(scale, initial=0))
        self._history.scaled_by(scale)
        # A kernel may scale the offset by itself, so the terms count, not their sum.
        error = gamma(3, self.unit_roundoff) * scale * (np.abs(integers) + np.abs(offset))
        return Interval.point((integers + offset) * scale).widened(error)

    def exact(self, values: Any) -> Interval:
        """Real values that admit no error but the rounding to the output's type."""
        return Interval.point(values)

    def constant(self, value: Operand) -> Interval:
        """A parameter, which a kernel may round to the type it computes in, if it fits."""
        if isinstance(value, Interval):
            return value
        if isinstance(value, Tensor):
            return self.load(value)
        result = Interval.point(value)
        for format in self.formats:
            rounded = format.round(result.exact)
            if not np.array_equal(rounded, result.exact):
                result = result.joined(Interval.point(rounded), where=np.isfinite(rounded))
        return result

    def copy(self, values: Array, dtype: DType) -> Expected:
        """Stored values that are only moved, and so must arrive exactly."""
        if dtype not in self.arithmetic.flushed and not self.arithmetic.tolerance:
            return Expected(dtype, values)
        real = self._flushed(Interval.point(values), dtype)
        return storing.stored_as_is(values, real, dtype, self.arithmetic)

    def store(
        self,
        result: Interval,
        output: TensorSpec,
        operands: Sequence[Array] = (),
        integer_scales: Sequence[Any] = (),
    ) -> Expected:
        """Round or quantize a result to the output's type.

        Elements that agree in all `operands` must get the same code. `integer_scales` are those
        of the integers that a fixed-point kernel would rescale; they default to the inputs'.
        """
        if output.dtype.is_float:
            return storing.rounded(result, output.dtype, self.arithmetic)
        self._history.scaled_by(output.scale)
        return storing.quantized(
            result,
            output,
            self.arithmetic,
            operands=tuple(operands),
            integer_scales=integer_scales or self._history.scales,
            exact_ties=self._history.dyadic,
        )

    def add(self, x: Operand, y: Operand) -> Interval:
        return self._step("add", image(np.add, self._addend(x), self._addend(y)))

    def sub(self, x: Operand, y: Operand) -> Interval:
        return self.add(x, -self.constant(y))

    def mul(self, x: Operand, y: Operand) -> Interval:
        for factor in (x, y):
            if not isinstance(factor, Interval | Tensor):
                self._history.scaled_by(factor)
        x, y = self.constant(x), self.constant(y)
        product = image(np.multiply, x, y)
        for a, b in ((x, y), (y, x)):
            if not b.is_point:  # a zero between its ends, times an infinity, is NaN
                undefined = np.isinf(a.magnitude) & (b.lo < 0) & (b.hi > 0)
                product = attrs.evolve(product, nan=product.nan | undefined)
        return self._step("mul", product)

    def square(self, x: Operand) -> Interval:
        return self._step("mul", image(np.square, abs(self.constant(x))))

    def div(self, x: Operand, y: Operand) -> Interval:
        self._history.scaled_by(math.pi if isinstance(y, Interval | Tensor) else y)
        x, y = self.constant(x), self.constant(y)
        quotient = self._step("div", image(np.divide, x, y))
        for format in self.formats:
            quotient = beyond_the_divisors_range(quotient, x, y, self.arithmetic, format)
        return quotient.freed((y.lo <= 0) & (y.hi >= 0) & (y.lo < y.hi))

    def pow(self, x: Operand, y: Operand) -> Interval:
        x, y = self.constant(x), self.constant(y)
        undefined = (x.lo <= 0) & (x.lo < x.hi) | (x.lo <= 0) & (y.lo < y.hi)
        return self._function("pow", np.power, x, y).freed(undefined)

    def sqrt(self, x: Operand) -> Interval:
        self._history.dyadic = False
        return self._step("sqrt", image(np.sqrt, _within_positive_domain(self.constant(x))))

    def rsqrt(self, x: Operand) -> Interval:
        """One call, or a square root and a division."""
        x = _within_positive_domain(self.constant(x))
        in_one_call = self._function("rsqrt", lambda square: 1 / np.sqrt(square), x)
        return self.div(1.0, self.sqrt(x)).joined(in_one_call)

    def exp(self, x: Operand) -> Interval:
        power = self._function("exp", np.exp, self.constant(x))
        fast = self.arithmetic.fast_math and F32 in self.formats
        return power.flushed(F32.smallest_normal) if fast else power

    def log(self, x: Operand) -> Interval:
        return self._function("log", np.log, _within_positive_domain(self.constant(x)))

    def tanh(self, x: Operand) -> Interval:
        return self._function("tanh", np.tanh, self.constant(x))

    def erf(self, x: Operand) -> Interval:
        """Its limit counts in ULP of 1, since the usual approximations bound the absolute error."""
        self._history.dyadic = False
        limit = max(self.arithmetic.limit("erf", f.name) * f.unit_roundoff for f in self.formats)
        return image(_erf, self.constant(x)).widened(limit)

    def monotone(
        self, function: Callable[[Array], Array], x: Operand, ulp: float | str
    ) -> Interval:
        """Any rising or falling numpy function, which a kernel computes to within `ulp`."""
        self._history.dyadic = False
        return self.within_ulp(image(function, self.constant(x)), ulp)

    def within_ulp(self, x: Operand, ulp: float | str) -> Interval:
        """Admits every value within so many ULP of x, or within the limit of a named function."""
        x = self.constant(x) if isinstance(x, Interval | Tensor) else Interval.point(x)
        if isinstance(ulp, str):
            return self._step(choice("function", ulp, tuple(ULP_LIMITS)), x)
        return self._precision.within_ulp(x, ulp)

    def minimum(self, x: Operand, y: Operand) -> Interval:
        return -self.maximum(-self.constant(x), -self.constant(y))

    def maximum(self, x: Operand, y: Operand) -> Interval:
        return extremes.maximum(self._precision, self.constant(x), self.constant(y))

    def clamp(self, x: Operand, low: Operand, high: Operand) -> Interval:
        return extremes.clamp(self._precision, *map(self.constant, (x, low, high)))

    def max_by(self, reduce: extremes.Reduction, x: Operand) -> Interval:
        """Maxima of the groups that `reduce(ufunc, start, array)` folds, such as windows."""
        return extremes.largest(self._precision, reduce, self.constant(x))

    def by_sign(self, x: Operand, positive: Operand, negative: Operand) -> Interval:
        """One branch where x is above zero, the other where it is not, either where it may be."""
        x, positive, negative = map(self.constant, (x, positive, negative))
        above = x.exact > 0
        chosen, other = where(above, positive, negative), where(above, negative, positive)
        return chosen.joined(other, where=(x.lo <= 0) & (x.hi >= 0) | x.nan).freed(x.free)

    def sum(self, x: Operand, axis: int = -1, keepdims: bool = False) -> Interval:
        """A sum along an axis, in any order, in the accumulator's type."""
        x = self.constant(x)
        roundings = max(x.shape[axis] - 1, 0)
        return self.sum_by(lambda a: np.sum(a, axis, keepdims=keepdims), x, roundings)

    def mean(self, x: Operand, axis: int = -1, keepdims: bool = False) -> Interval:
        """A mean along an axis; a kernel may divide the sum or scale each term."""
        x = self.constant(x)
        count = x.shape[axis]
        total = self.sum_by(lambda a: np.sum(a, axis, keepdims=keepdims), x, count + 1)
        return self.accumulator.div(total, count)

    def sum_by(self, add_up: Callable[[Array], Array], x: Interval, roundings: Any) -> Interval:
        """Sums that `add_up` takes, in which no term meets more than so many roundings."""
        accumulator = self.accumulator
        total = sums.bounded_sum(add_up, x, roundings, accumulator.formats[-1], self.arithmetic)
        return accumulator._flushed(total, accumulator.formats[-1].name)

    def dot(self, x: Operand, y: Operand, bias: Operand | None = None) -> Interval:
        """`x @ y + bias` by numpy's rules, summed in any order in the accumulator's type."""
        x = self.constant(x)
        return self.dot_by(np.matmul, x, y, x.shape[-1], bias)

    def dot_by(
        self, product: Product, x: Operand, y: Operand, terms: int, bias: Operand | None = None
    ) -> Interval:
        """Sums of so many products each, which `product(x, y)` takes, as a convolution does."""
        x, y = self.constant(x), self.constant(y)
        bias = None if bias is None else self.constant(bias)
        own, wide = self.formats[-1], self.accumulator.formats[-1]
        dots = Dots(product, terms, own, wide, self.arithmetic, self._history.values)
        total = dots.bounded(x, y, bias)
        noise = total.noise
        if bias is not None and own.precision < wide.precision:
            # The bias may be added to a sum that is already stored in the tensors' type.
            stored = self.within_ulp(dots.bounded(x, y, None), 0.5)
            total = total.joined(self.add(stored, bias))
            if noise:
                other_error = noise.other_error + own.ulp(stored.magnitude)
                noise = attrs.evolve(noise, other_error=other_error)
        return attrs.evolve(self._flushed(total, wide.name), noise=noise)

    def _addend(self, x: Operand) -> Interval:
        """In F64 our own products are rounded, where a kernel's fused ones are not."""
        x = self.constant(x)
        return x.widened(F64.ulp(x.exact)) if F64 in self.formats and not x.is_point else x

    def _function(self, name: str, function: Callable[..., Any], *operands: Interval) -> Interval:
        self._history.dyadic = False
        result = image(function, *operands)
        if F64 in self.formats:
            result = result.widened(F64.ulp(result.exact))  # numpy's own error
        return self._step(name, result, *operands)

    def _step(self, name: str, result: Interval, *operands: Interval) -> Interval:
        return self._precision.step(name, result, *operands)

    def _flushed(self, x: Interval, dtype: str) -> Interval:
        return x.flushed(FORMATS[dtype].smallest_normal) if dtype in self.arithmetic.flushed else x


def _within_positive_domain(x: Interval) -> Interval:
    """An interval that reaches below zero gives NaN there, and from zero on the usual values."""
    if x.is_point:
        return x
    lo = np.where(x.hi >= 0, np.maximum(x.lo, 0), x.lo)
    return Interval(x.exact, lo, x.hi, x.nan | (x.lo < 0), x.free)

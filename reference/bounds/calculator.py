"""The building blocks of bounds: arithmetic that follows every error a right kernel may make."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from kernelproof.arithmetic import ULP_LIMITS, Arithmetic
from kernelproof.dtypes import Array, DType, as_dtype
from kernelproof.errors import UsageError
from kernelproof.parameters import choice
from kernelproof.reference.bounds import blocks, extremes, fp8, sums
from kernelproof.reference.bounds import rounding as storing
from kernelproof.reference.bounds.accuracy import beyond_the_divisors_range
from kernelproof.reference.bounds.dots import Dots, Product
from kernelproof.reference.bounds.erf import erf
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.formats import F32, F64, FORMATS, Format, gamma, widest
from kernelproof.reference.bounds.images import from_zero, image, is_finite, wave
from kernelproof.reference.bounds.interval import Interval, anywhere, either, where
from kernelproof.reference.bounds.precision import Precision, Shortcut
from kernelproof.tensors import Tensor, TensorSpec

Operand: TypeAlias = Interval | Tensor | float | Array
Axes: TypeAlias = int | Sequence[int] | None


@attrs.define
class _History:
    """What the last rounding needs to know of the steps before it."""

    values: str | None = None
    """The generator that the inputs came from, if any."""
    scales: list[Any] = attrs.field(factory=list)
    dyadic: bool = True
    """Whether all factors were powers of two, so that every kernel meets a tie exactly."""

    def scaled_by(self, factor: Any) -> None:
        self.dyadic = self.dyadic and not anywhere(np.frexp(factor)[0] % 0.5 != 0)


class Calculator:
    """Works through an op's formula on intervals, for one kernel on one device.

    Each step admits its result rounded to any type that the kernel may compute in, or not rounded
    at all, as in a fused multiply-add. Operands may be intervals, input tensors or constants.
    """

    def __init__(
        self,
        arithmetic: Arithmetic,
        dtype: str,
        values: str | None = None,
        shortcut: Shortcut | None = None,
    ) -> None:
        """For tensors that all have one type. `values` is the generator of the inputs, if any."""
        self._precision = Precision.of(arithmetic, (as_dtype(dtype),), (as_dtype(dtype),))
        self._declared, self._history, self._shortcut = arithmetic, _History(values), shortcut

    def for_types(self, inputs: Sequence[DType], outputs: Sequence[DType]) -> "Calculator":
        """For tensors of these types."""
        precision = Precision.of(self._declared, tuple(inputs), tuple(outputs))
        quick = self._shortcut and attrs.evolve(precision, shortcut=self._shortcut)
        return self._with(quick or precision)

    @property
    def accumulator(self) -> "Calculator":
        """For the steps that a kernel takes in the type in which it sums."""
        return self._with(self._precision.accumulator)

    def _with(self, precision: Precision) -> "Calculator":
        other = object.__new__(type(self))
        vars(other).update(vars(self), _precision=precision)
        return other

    @property
    def arithmetic(self) -> Arithmetic:
        return self._precision.arithmetic

    @property
    def formats(self) -> tuple[Format, ...]:
        """The types in which the kernel may compute, widest first."""
        return self._precision.formats

    @property
    def narrowest(self) -> Format:
        return self.formats[-1]

    @property
    def unit_roundoff(self) -> float:
        """The relative error of one rounding in the narrowest type."""
        truncates = self.narrowest.name in self.arithmetic.truncated
        return self.narrowest.unit_roundoff * (2 if truncates else 1)

    def skips(self, x: Interval) -> bool:
        """Whether to leave out the errors of a step on x, as a quick calculator does."""
        return self._precision.skips(x)

    def load(self, tensor: Tensor) -> Interval:
        """A tensor's real values, as a kernel may see them."""
        if tensor.dtype.is_block:
            return blocks.loaded(self, tensor)
        stored = tensor.array.astype(np.float64)
        if not tensor.dtype.is_quantized:
            return self._precision.flushed(
                Interval.point(stored, FORMATS.get(tensor.dtype)), tensor.dtype
            )
        scale, zero = (tensor.spec.along_channels(q) for q in tensor.spec.quantization)
        real = self.rescaled(stored, -zero, scale)
        if tensor.dtype in self.arithmetic.flushed:  # an FP8 type
            subnormal = np.abs(stored) < FORMATS[tensor.dtype].smallest_normal
            return real.joined(Interval.point(0.0), subnormal)
        return real

    def rescaled(self, integers: Array, offset: Any, scale: Any) -> Interval:
        """`(integers + offset) * scale`, such as codes or an integer accumulator as real values."""
        self._history.scales.append(np.max(scale, initial=0))
        self._history.scaled_by(scale)
        real = Interval.point((integers + offset) * scale)
        if self.skips(real):
            return real
        # A kernel may scale the offset by itself, so the terms count, not their sum.
        error = gamma(3, self.unit_roundoff) * scale * (np.abs(integers) + np.abs(offset))
        return real.widened(error)

    def exact(self, values: Any) -> Interval:
        """Real values that admit no error but the rounding to the output's type."""
        return Interval.point(values)

    def _operands(self, *operands: Operand) -> list[Interval]:
        loaded = [self.load(x) if isinstance(x, Tensor) else x for x in operands]
        source = widest(*(x.source for x in loaded if isinstance(x, Interval)))
        return [
            x if isinstance(x, Interval) else self._precision.constant(x, source) for x in loaded
        ]

    def _operand(self, x: Operand) -> Interval:
        return self._operands(x)[0]

    def copy(self, values: Array, dtype: DType) -> Expected:
        """Stored values that are only moved, and so must arrive exactly."""
        if dtype not in self.arithmetic.flushed and not self.arithmetic.tolerance:
            return Expected(dtype, values)
        real = self._precision.flushed(Interval.point(values), dtype)
        return storing.stored_as_is(values, real, dtype, self.arithmetic)

    def store(
        self,
        result: Interval,
        output: TensorSpec,
        operands: Sequence[Array] = (),
        integer_scales: Sequence[Any] = (),
        saturate: bool = True,
    ) -> Expected:
        """Round or quantize a result to the output's type.

        Elements that agree in all `operands` must get the same code. `integer_scales` are those
        of the integers that a fixed-point kernel would rescale; they default to the inputs'.
        `saturate` is for an FP8 output, as in `Quantize`.
        """
        if output.dtype.is_fp8:
            return fp8.stored(result, output, self.arithmetic, tuple(operands), saturate)
        if output.dtype.is_float:
            return storing.rounded(result, output.dtype, self.arithmetic)
        self._history.scaled_by(output.scale)
        if self.skips(result):
            return storing.nearest_codes(result, output, self.arithmetic, tuple(operands))
        return storing.quantized(
            result,
            output,
            self.arithmetic,
            operands=tuple(operands),
            integer_scales=integer_scales or self._history.scales,
            exact_ties=self._history.dyadic,
        )

    def add(self, x: Operand, y: Operand) -> Interval:
        x, y = map(self._addend, self._operands(x, y))
        total = image(np.add, x, y)
        if not (total.is_point or F64 in self.formats or self.skips(total)):
            # A fused product may be a tie, which an addend too small for float64 still breaks.
            lost = (total.exact - x.exact != y.exact) | (total.exact - y.exact != x.exact)
            total = total.widened(lost * F64.ulp(total.exact)) if anywhere(lost) else total
        return self._step("add", total)

    def sub(self, x: Operand, y: Operand) -> Interval:
        x, y = self._operands(x, y)
        return self.add(x, -y)

    def mul(self, x: Operand, y: Operand) -> Interval:
        for factor in (x, y):
            if not isinstance(factor, Interval | Tensor):
                self._history.scaled_by(factor)
        x, y = self._operands(x, y)
        product = image(np.multiply, x, y)
        for a, b in ((x, y), (y, x)):
            # A zero between the ends of one factor, times an infinity, is NaN.
            if not b.is_point and anywhere(spans_zero := (b.lo < 0) & (b.hi > 0)):
                nan = either(product.nan, np.isinf(a.magnitude) & spans_zero)
                product = attrs.evolve(product, nan=nan)
        return self._step("mul", product)

    def square(self, x: Operand) -> Interval:
        return self._step("mul", image(np.square, abs(self._operand(x))))

    def div(self, x: Operand, y: Operand) -> Interval:
        self._history.scaled_by(math.pi if isinstance(y, Interval | Tensor) else y)
        x, y = self._operands(x, y)
        quotient = self._step("div", image(np.divide, x, y))
        for format in self._precision.formats_for(quotient.source):
            quotient = beyond_the_divisors_range(quotient, x, y, self.arithmetic, format)
        return quotient.freed(not y.is_point and (y.lo <= 0) & (y.hi >= 0) & (y.lo < y.hi))

    def pow(self, x: Operand, y: Operand) -> Interval:
        x, y = self._operands(x, y)
        undefined = (x.lo <= 0) & (x.lo < x.hi) | (x.lo <= 0) & (y.lo < y.hi)
        # Times 1 quiets a signalling NaN, for which some hosts give NaN ** 0 = NaN instead of 1.
        power = image(lambda base, exponent: np.power(base * 1.0, exponent * 1.0), x, y)
        return self._function("pow", power, x, y).freed(undefined)

    def sqrt(self, x: Operand) -> Interval:
        self._history.dyadic = False
        return self._step("sqrt", image(np.sqrt, from_zero(self._operand(x))))

    def rsqrt(self, x: Operand) -> Interval:
        """One call, or a square root and a division."""
        x = from_zero(self._operand(x))
        in_one_call = self._function("rsqrt", image(lambda square: 1 / np.sqrt(square), x), x)
        return self.div(1.0, self.sqrt(x)).joined(in_one_call)

    def exp(self, x: Operand) -> Interval:
        x = self._operand(x)
        power = self._function("exp", image(np.exp, x), x)
        fast = self.arithmetic.fast_math and F32 in self.formats
        return power.flushed(F32.smallest_normal) if fast else power

    def log(self, x: Operand) -> Interval:
        x = from_zero(self._operand(x))
        return self._function("log", image(np.log, x), x)

    def sin(self, x: Operand) -> Interval:
        x = self._operand(x)
        return self._function("sin", wave(np.sin, math.pi / 2, x), x)

    def cos(self, x: Operand) -> Interval:
        x = self._operand(x)
        return self._function("cos", wave(np.cos, 0, x), x)

    def tanh(self, x: Operand) -> Interval:
        x = self._operand(x)
        return self._function("tanh", image(np.tanh, x), x)

    def erf(self, x: Operand) -> Interval:
        """Its limit counts in ULP of 1, since the usual approximations bound the absolute error."""
        self._history.dyadic = False
        result = image(erf, self._operand(x))
        formats = self._precision.formats_for(result.source)
        return result.widened(
            max(self.arithmetic.limit("erf", f.name) * f.unit_roundoff for f in formats)
        )

    def monotone(
        self, function: Callable[[Array], Array], x: Operand, ulp: float | str
    ) -> Interval:
        """Any rising or falling numpy function, which a kernel computes to within `ulp`."""
        self._history.dyadic = False
        return self.within_ulp(image(function, self._operand(x)), ulp)

    def within_ulp(self, x: Operand, ulp: float | str) -> Interval:
        """Admits every value within so many ULP of x, or within the limit of a named function."""
        x = self._operand(x) if isinstance(x, Interval | Tensor) else Interval.point(x)
        if isinstance(ulp, str):
            return self._step(choice("function", ulp, tuple(ULP_LIMITS)), x)
        return self._precision.within_ulp(x, ulp)

    def minimum(self, x: Operand, y: Operand) -> Interval:
        x, y = self._operands(x, y)
        return -self.maximum(-x, -y)

    def maximum(self, x: Operand, y: Operand) -> Interval:
        return extremes.maximum(self._precision, *self._operands(x, y))

    def clamp(self, x: Operand, low: Operand, high: Operand) -> Interval:
        return extremes.clamp(self._precision, *self._operands(x, low, high))

    def where(self, condition: Tensor | Array, x: Operand, y: Operand) -> Interval:
        """x where a mask is set and y elsewhere. The mask is exact, so the branch is certain."""
        if isinstance(condition, Interval):
            raise UsageError("where takes a mask; to branch on a computed value, use by_sign")
        mask = condition.array if isinstance(condition, Tensor) else np.asarray(condition)
        return where(mask != 0, *self._operands(x, y))

    def by_sign(self, x: Operand, positive: Operand, negative: Operand) -> Interval:
        """One branch where x is above zero, the other where it is not, either where it may be."""
        x, positive, negative = self._operands(x, positive, negative)
        above = x.exact > 0
        chosen, other = where(above, positive, negative), where(above, negative, positive)
        return chosen.joined(other, where=either((x.lo <= 0) & (x.hi >= 0), x.nan)).freed(x.free)

    def max(self, x: Operand, axis: Axes = -1, keepdims: bool = False) -> Interval:
        x = self._operand(x)
        axes = _axes(x, axis)
        return self.max_by(
            lambda f, start, a: f.reduce(a, axes, keepdims=keepdims, initial=start), x
        )

    def min(self, x: Operand, axis: Axes = -1, keepdims: bool = False) -> Interval:
        return -self.max(-self._operand(x), axis, keepdims)

    def max_by(self, reduce: extremes.Reduction, x: Operand) -> Interval:
        """Maxima of the groups that `reduce(ufunc, start, array)` folds, such as windows."""
        return extremes.largest(self._precision, reduce, self._operand(x))

    def sum(self, x: Operand, axis: Axes = -1, keepdims: bool = False) -> Interval:
        """A sum in any order, in the accumulator's type."""
        x = self._operand(x)
        axes = _axes(x, axis)
        roundings = max(math.prod(x.shape[i] for i in axes) - 1, 0)
        return self.sum_by(lambda a: np.sum(a, axes, keepdims=keepdims), x, roundings)

    def mean(self, x: Operand, axis: Axes = -1, keepdims: bool = False) -> Interval:
        """A kernel may divide the sum or scale each term."""
        x = self._operand(x)
        axes = _axes(x, axis)
        count = math.prod(x.shape[i] for i in axes)
        total = self.sum_by(lambda a: np.sum(a, axes, keepdims=keepdims), x, count + 1)
        return self.accumulator.div(total, count)

    def sum_by(self, add_up: Callable[[Array], Array], x: Operand, roundings: Any) -> Interval:
        """Sums that `add_up` takes, in which no term meets more than so many roundings."""
        summing = self._precision.summing
        total = sums.bounded_sum(add_up, self._operand(x), roundings, summing, self.arithmetic)
        if self._shortcut and self._shortcut.taken and not is_finite(total.lo, total.hi):
            # Terms that are sure to overflow add no rounding, so the full range may be narrow.
            return Interval.point(total.exact, total.source)
        return self._precision.flushed(total, summing.name)

    def dot(self, x: Operand, y: Operand, bias: Operand | None = None) -> Interval:
        """`x @ y + bias` by numpy's rules, summed in any order in the accumulator's type."""
        x = x if isinstance(x, Tensor) else self._operand(x)
        return self.dot_by(np.matmul, x, y, x.shape[-1], bias)

    def dot_by(
        self, product: Product, x: Operand, y: Operand, terms: int, bias: Operand | None = None
    ) -> Interval:
        """Sums of so many products each, which `product(x, y)` takes, as a convolution does."""
        cut_off = fp8.fp22_error(product, (x, y), terms, self.arithmetic, scaled=True)
        x, y = self._operands(x, y)
        bias = None if bias is None else self._operand(bias)
        source, wide = widest(x.source, y.source), self._precision.summing
        own = self._precision.formats_for(source)[-1]
        narrow = source if source and source.precision < own.precision else own
        dots = Dots(product, terms, narrow, wide, self.arithmetic, self._history.values)
        total = dots.bounded(x, y, bias)
        noise = total.noise
        if bias is not None and own.precision < wide.precision:
            # The bias may be added to a sum that is already stored in the tensors' type.
            stored = self.within_ulp(dots.bounded(x, y, None), 0.5)
            total = total.joined(self.add(stored, bias))
            if noise:
                other_error = noise.other_error + own.ulp(stored.magnitude)
                noise = attrs.evolve(noise, other_error=other_error)
        total = total if cut_off is None else total.widened(cut_off)
        return attrs.evolve(self._precision.flushed(total, wide.name), noise=noise)

    def _addend(self, x: Interval) -> Interval:
        """In F64 our own products are rounded, where a kernel's fused ones are not."""
        return x.widened(F64.ulp(x.exact)) if F64 in self.formats and not x.is_point else x

    def _function(self, name: str, result: Interval, *operands: Interval) -> Interval:
        self._history.dyadic = False
        if F64 in self.formats:
            result = result.widened(F64.ulp(result.exact))  # numpy's own error
        return self._step(name, result, *operands)

    def _step(self, name: str, result: Interval, *operands: Interval) -> Interval:
        return self._precision.step(name, result, *operands)


def _axes(x: Interval, axis: Axes) -> tuple[int, ...]:
    return tuple(range(len(x.shape)) if axis is None else np.ravel(axis).tolist())

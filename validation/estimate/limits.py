"""The estimated limits of one output or gradient, and how a result is held against them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array


@attrs.frozen(eq=False)
class Ranking:
    """Which indices are right for an argmax, a top-k or a sort. The largest key comes first."""

    low: Any
    high: Any
    """For each row and each of its elements, the range of the key."""
    row: Any
    least: Any
    most: Any
    """For each index in the output, its row and the range of the key at its rank."""
    free: Any

    def admits(self, actual: Array) -> Array:
        size = self.low.shape[-1]
        index = actual.astype(np.int64)
        inside = (index >= 0) & (index < size)
        index = np.where(inside, index, 0)
        fits = (self.high[self.row, index] >= self.least) & (self.low[self.row, index] <= self.most)
        first = np.zeros(index.shape, bool)
        first.flat[np.unique(self.row * size + index, return_index=True)[1]] = True
        return np.asarray(inside & fits & first | self.free)


@attrs.frozen(eq=False)
class Limits:
    exact: Array
    below: Array
    above: Array
    """How far the result may be from `exact`, before it is rounded to its type."""
    lo: Array
    hi: Array
    """The range of the stored values."""
    nan: Array
    """Where NaN is legal too."""
    free: Array
    """Where any value is legal."""
    typical: Array
    """The root mean square that errors may have; infinite in elements that do not count."""
    rounding: Array
    """Half a step of the stored type."""
    ranking: Ranking | None = attrs.field(default=None, kw_only=True)
    any_order: tuple[int, bool] | None = attrs.field(default=None, kw_only=True)
    """For `topk(sorted=False)`: its axis, and whether `exact` has the largest key first."""

    def admits(self, actual: Array) -> Array:
        order = self._order(actual)
        if order is None:
            return self._admits(actual)
        assert self.any_order is not None
        legal, axis = np.empty(actual.shape, bool), self.any_order[0]
        np.put_along_axis(legal, order, self._admits(np.take_along_axis(actual, order, axis)), axis)
        return legal

    def _admits(self, actual: Array) -> Array:
        if self.ranking:
            return self.ranking.admits(actual)
        numbers = actual.astype(np.float64)
        legal = (numbers >= self.lo) & (numbers <= self.hi) | (self.nan & np.isnan(numbers))
        if self.exact.dtype.kind != "f":  # float64 does not hold every integer
            legal &= (actual == self.exact) | (self.lo < self.hi)
        return np.asarray(legal | self.free)

    def _order(self, actual: Array) -> Array | None:
        if self.any_order is None:
            return None
        axis, descending = self.any_order
        keys = actual.astype(np.float64) * (1 if descending else -1)
        if self.ranking:
            index = np.clip(actual, 0, self.ranking.low.shape[-1] - 1).astype(np.int64)
            keys = (
                self.ranking.low[self.ranking.row, index]
                + self.ranking.high[self.ranking.row, index]
            )
        return np.argsort(-keys, axis)

    def excess(self, actual: Array) -> float:
        """The root mean square of the errors, over its limit. A result above 1 is wrong."""
        counted = np.isfinite(self.typical)
        if self.any_order or not counted.any():
            return 0.0
        errors = np.abs(actual.astype(np.float64)[counted] - self.exact[counted])
        shares = np.maximum(errors - self.rounding[counted], 0) / self.typical[counted]
        return float(np.sqrt(np.mean(np.nan_to_num(shares, posinf=0) ** 2)))


@attrs.frozen(slots=False, eq=False)
class Estimate:
    """The limits at both levels. Each is computed when it is first read."""

    _limits: Callable[[bool], Limits]

    @cached_property
    def lenient(self) -> Limits:
        """Any step may round to the tensors' type, though sums are kept in F32."""
        return self._limits(False)

    @cached_property
    def strict(self) -> Limits:
        """Every step is taken in F32, except for the casts that the reference makes."""
        return self._limits(True)

    @property
    def exact(self) -> Array:
        return self.lenient.exact

"""Turns the samples of one result into its limits."""

import math

import torch
from torch import Tensor

from kernelproof.dtypes import Array
from kernelproof.validation.estimate.limits import Limits
from kernelproof.validation.estimate.noise import FAR_SIZE, NEAR, SAMPLES, Noise, finite

_ELEMENT_LIMIT = 8.0  # standard deviations, by which one element may be off
_TENSOR_LIMIT = 1.25  # the same for the root mean square of many independent elements
_SMOOTH = 3.0  # near and far samples that disagree by more than this have met a discontinuity
_WATCHED = 2048  # elements, from which the correlation of the errors is estimated


class Spread:
    """Gathers the samples of all passes."""

    def __init__(self, exact: Tensor, dtype: torch.dtype) -> None:
        self.dtype, self.stored = (
            dtype,
            exact.to(torch.float64 if dtype.is_floating_point else dtype),
        )
        self.exact = self.lowest = self.highest = exact.double()
        self.near = self.far = torch.zeros_like(self.exact)  # sums of squared errors
        self.doubt = self.exact.isnan()
        size = exact.numel()
        # A large prime for a step visits the rows and columns of any shape evenly.
        self._watched = (
            torch.arange(min(size, _WATCHED), device=exact.device) * 1000003 % max(size, 1)
        )
        self._watched_errors: list[Tensor] = []

    def add(self, rows: Tensor, noise: Noise) -> None:
        if len(rows) == 1:
            return
        samples, near = rows[1:], noise.first_far - 1
        unknown = samples.isnan()
        self.doubt = self.doubt | unknown.any(0)
        self.lowest = self.lowest.fmin(samples.amin(0))
        self.highest = self.highest.fmax(samples.amax(0))
        errors = (samples - self.exact).nan_to_num_(0, 0, 0)
        errors[near:] /= FAR_SIZE
        self._watched_errors.append(errors.reshape(len(errors), -1)[:, self._watched])
        errors.square_()
        self.near, self.far = self.near + errors[:near].sum(0), self.far + errors[near:].sum(0)

    def limits(self, tolerance: float, nan_is_due: bool) -> Limits:
        exact, is_float = self.exact, self.dtype.is_floating_point
        deviation = ((self.near + self.far) / SAMPLES).sqrt()
        slack = tolerance * (finite(exact).abs().clamp(min=1) if is_float else 1)
        lowest, highest, free = self.lowest - slack, self.highest + slack, self.doubt
        if is_float:
            farthest = (highest - exact).maximum(exact - lowest).nan_to_num(0, math.inf)
            reach = farthest.maximum(_ELEMENT_LIMIT * deviation + slack)
            lowest, highest = (
                torch.where(exact.isinf(), end, exact + sign * reach)
                for sign, end in ((-1, lowest), (1, highest))
            )
            # What follows the overflow of a step depends on the formula.
            in_range = exact.abs() < 0.9 * torch.finfo(self.dtype).max
            free = free & ~exact.isinf() | (farthest.isinf() & in_range)
        if nan_is_due:
            free = free & ~exact.isnan()
        lo, hi, nan = self._stored(lowest), self._stored(highest), self.doubt
        if is_float and self.dtype.itemsize == 1:  # most 8-bit floats overflow to NaN
            nan = nan | lo.isnan() | hi.isnan()
            lo, hi = lo.fmin(lowest.nan_to_num(-math.inf)), hi.fmax(highest.nan_to_num(math.inf))
        smooth = (self.far < _SMOOTH**2 * self.near) & (self.near < _SMOOTH**2 * self.far)
        counted = smooth & ~(self.doubt | free) & lo.isfinite() & hi.isfinite() & is_float
        typical = deviation * self._tensor_limit(deviation, counted) + slack
        below, above = (
            x.nan_to_num(0, math.inf).clamp(min=0) for x in (exact - lowest, highest - exact)
        )
        typical = torch.where(counted, typical, math.inf)
        parts = self.stored, below, above, lo, hi, nan, free, typical, self._rounding()
        return Limits(*map(as_array, parts))

    def _stored(self, x: Tensor) -> Tensor:
        return x.to(self.dtype).double() if self.dtype.is_floating_point else x

    def _rounding(self) -> Tensor:
        if not self.dtype.is_floating_point:
            return torch.zeros_like(self.exact)
        info = torch.finfo(self.dtype)
        size = finite(self.exact).abs().clamp(min=info.smallest_normal)
        return size.log2().floor().exp2() * (info.eps / 2)

    def _tensor_limit(self, deviation: Tensor, counted: Tensor) -> float:
        """Errors with a common cause average out less, down to one error for the whole tensor."""
        watched = counted.reshape(-1)[self._watched]
        if len(self._watched_errors) * len(next(iter(self._watched_errors), ())) < NEAR:
            return _ELEMENT_LIMIT
        if not watched.any():
            return _ELEMENT_LIMIT
        errors = torch.cat(self._watched_errors) / deviation.reshape(-1)[self._watched]
        errors = errors[:, watched]
        # For n independent errors, the products of two samples have a mean of size 1 / sqrt(n).
        products = (errors @ errors.T / errors.shape[1]).fill_diagonal_(0)
        common = float((products.square().sum() / (len(errors) * (len(errors) - 1))).sqrt())
        return _TENSOR_LIMIT + (_ELEMENT_LIMIT - _TENSOR_LIMIT) * common


def as_array(x: Tensor) -> Array:
    return x.cpu().numpy()

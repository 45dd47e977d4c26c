"""Turns the samples of one result into its limits."""

import math

import torch
from torch import Tensor

from kernelproof.dtypes import Array
from kernelproof.validation.estimate.limits import Limits
from kernelproof.validation.estimate.noise import FAR_SIZE, SAMPLES, Noise, finite
from kernelproof.validation.estimate.tape import Ref

_ELEMENT_LIMIT = 8.0  # standard deviations, by which one element may be off
_TENSOR_LIMIT = 1.25  # the same for the root mean square of many independent elements
_SMOOTH = 3.0  # near and far samples that disagree by more than this have met a discontinuity
_JUMP_MARGIN = 1.5  # a kernel that makes a sample's jump has its own roundings besides
_ROW_SHARE = 0.5  # of the mean deviation in an element's row
_SCALED_UNDERFLOW = 32  # times the least subnormal; 2e-6 in F16
_WATCHED = 2048  # elements, from which the correlation of the errors is estimated
_STRIDE = 1000003  # between them; a large prime visits the rows and columns of any shape evenly


def as_array(x: Tensor) -> Array:
    return x.cpu().numpy()


class Spread:
    """Gathers the samples of all passes."""

    def __init__(self, exact: Tensor, result: Ref) -> None:
        self.result, self.dtype, self.given = result, result.dtype, exact
        self.exact = self.lowest = self.highest = exact.double()
        self.near = self.far = torch.zeros_like(self.exact)  # sums of squared errors
        self.farthest = torch.zeros_like(self.exact)
        self.doubt = self.exact.isnan()
        count = min(exact.numel(), _WATCHED)
        self._watched = torch.arange(count, device=exact.device) * _STRIDE % max(exact.numel(), 1)
        self._watched_errors = self.exact.new_zeros(SAMPLES, count)

    def add(self, rows: Tensor, noise: Noise) -> None:
        if len(rows) == 1:
            return
        samples, near = rows[1:], noise.first_far - 1
        lowest, highest = samples.amin(0), samples.amax(0)
        self.doubt = self.doubt | lowest.isnan()
        self.lowest, self.highest = self.lowest.fmin(lowest), self.highest.fmax(highest)
        errors = (samples - self.exact).nan_to_num_(0, 0, 0)
        watched = errors.reshape(len(errors), -1)[:, self._watched]
        watched[near:] /= FAR_SIZE
        self._watched_errors[noise.samples.start : noise.samples.stop] = watched
        squares = errors.square_()
        self.farthest = self.farthest.maximum(squares.amax(0).sqrt())
        self.near = self.near + squares[:near].sum(0)
        self.far = self.far + squares[near:].sum(0) / FAR_SIZE**2

    def of_integers(self, noise: Noise) -> Limits:
        slack, exact = noise.arithmetic.tolerance or 0, self.exact
        lo, hi = self.lowest - slack, self.highest + slack
        if self.result.history.summed and self.dtype.itemsize >= 4:
            # So few samples do not show the extremes of a sum of codes that may each be off by one.
            reach = (_ELEMENT_LIMIT * self._deviation()).floor()
            lo, hi = lo.minimum(exact - reach), hi.maximum(exact + reach)
        never, zeros = torch.zeros_like(self.doubt), torch.zeros_like(exact)
        parts = exact - lo, hi - exact, lo, hi, never, self.doubt, zeros + math.inf, zeros
        return Limits(*map(as_array, (self.given.to(self.dtype), *parts)))

    def of_floats(self, noise: Noise, nan_is_due: bool) -> Limits:
        exact, info = self.exact, torch.finfo(self.dtype)
        size = finite(exact).abs()
        deviation = self._deviation()
        # Which of several products underflows, and what then scales it up, depends on their order.
        least = (noise.narrow(self.result) or noise.wide).smallest * _SCALED_UNDERFLOW
        slack = deviation.sign() * max(least, noise.wide.smallest_normal)
        slack += (noise.arithmetic.tolerance or 0) * size.clamp(min=1)
        jumped = self.far >= _SMOOTH**2 * self.near
        farthest = torch.where(jumped, _JUMP_MARGIN * self.farthest, self.farthest)
        usual = self._floored(deviation)
        reach = farthest.maximum(_ELEMENT_LIMIT * usual) + slack
        lowest, highest = self.lowest.fmin(exact - reach), self.highest.fmax(exact + reach)
        lo, hi, nan = lowest.to(self.dtype).double(), highest.to(self.dtype).double(), self.doubt
        if info.bits == 8:  # most of these types overflow to NaN, and a kernel may saturate
            nan = nan | lo.isnan() | hi.isnan()
            lo, hi = lo.nan_to_num(info.min), hi.nan_to_num(info.max)
        # What follows the overflow of an earlier step depends on the formula.
        overflowed = (self.lowest.isinf() | self.highest.isinf()) & exact.isfinite()
        free = (self.doubt & ~exact.isinf()) | (overflowed & (size < 0.9 * info.max))
        nan = nan | overflowed
        if nan_is_due:
            free &= ~exact.isnan()
        smooth = ~jumped & (self.near < _SMOOTH**2 * self.far)
        counted = smooth & ~nan & lo.isfinite() & hi.isfinite()
        typical = usual * self._tensor_limit(deviation, counted) + slack
        typical = torch.where(counted, typical, math.inf)
        rounding = size.clamp(min=info.smallest_normal).log2().floor().exp2() * (info.eps / 2)
        parts = exact, reach, reach, lo, hi, nan, free, typical, rounding
        return Limits(*map(as_array, parts))

    def _deviation(self) -> Tensor:
        return ((self.near + self.far) / SAMPLES).sqrt()

    def _floored(self, deviation: Tensor) -> Tensor:
        """A term that is zero in theory, as the mean of centred values, spreads a row's errors.

        Another formula may have such a term, so no element is held to far less than its row.
        """
        if not (self.result.history.summed and deviation.ndim):
            return deviation
        floor = deviation.mean(-1, keepdim=True) * _ROW_SHARE
        return deviation.maximum(floor * deviation.sign())

    def _tensor_limit(self, deviation: Tensor, counted: Tensor) -> float:
        """Errors with a common cause average out less, down to one error for the whole tensor."""
        errors = self._watched_errors / deviation.reshape(-1)[self._watched]
        errors = errors[:, counted.reshape(-1)[self._watched]]
        if not errors.numel():
            return _ELEMENT_LIMIT
        # For n independent errors, the products of two samples have a mean of size 1 / sqrt(n).
        products = (errors @ errors.T / errors.shape[1]).fill_diagonal_(0)
        common = math.sqrt(float(products.square().sum()) / (SAMPLES * (SAMPLES - 1)))
        return _TENSOR_LIMIT + (_ELEMENT_LIMIT - _TENSOR_LIMIT) * common

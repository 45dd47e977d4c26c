"""The random errors of a replay.

A value in a replay has an extra first axis. Row 0 is exact, and each other row is one sample of
what a kernel might compute. A value that no error has reached has row 0 alone. Floats are float64.
So are integers whose samples differ. NaN in a sample means that any value is possible.

The first half of the samples have errors of their natural size. The other half, the far ones, have
larger errors and are pushed over nearby discontinuities, to show what an unlucky kernel gives.
"""

import math
import random
from collections.abc import Sequence
from functools import cache

import attrs
import torch
from torch import Tensor

from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import as_dtype
from kernelproof.reference.bounds.formats import F64, FORMATS, Format
from kernelproof.validation.estimate.limits import Ranking
from kernelproof.validation.estimate.tape import Ref

SAMPLES = 16
NEAR = SAMPLES // 2
FAR_SIZE = 4.0  # rounding errors of this many standard deviations do occur in a large tensor
_JUMP_SIZE = 2.0  # which makes the limit about three times the root of the squared jumps
_COLUMN_BITS = 12
_COLUMNS = 2**_COLUMN_BITS


def format_of(dtype: torch.dtype) -> Format:
    return FORMATS[as_dtype(dtype)]


def deviation(format: Format) -> float:
    """The relative standard deviation of a rounding, at a power of two, where it is greatest."""
    # Float64 errors must outlast the replay's own rounding, which also errs in the exact row.
    return format.unit_roundoff * (3 if format is F64 else 1 / math.sqrt(3))


def finite(x: Tensor) -> Tensor:
    return x.nan_to_num(0, 0, 0)


@cache
def _table(device: torch.device, samples: range) -> Tensor:
    """Columns of normal errors. Each half has a spread of exactly 1, so none is underrated."""
    generator = torch.Generator().manual_seed(0)
    halves = torch.randn(2, NEAR, _COLUMNS, generator=generator, dtype=torch.float64)
    halves /= halves.square().mean(1, keepdim=True).sqrt()
    return torch.cat([torch.zeros_like(halves[0, :1]), halves.flatten(0, 1)[samples]]).to(device)


@attrs.define
class Noise:
    """Of one level of limits. Large tensors are replayed in several passes, near samples first."""

    arithmetic: Arithmetic
    wide: Format
    strict: bool
    seed: int
    device: torch.device
    samples: range = range(SAMPLES)
    """The numbers of this pass's samples."""
    computed_with: set[int] = attrs.Factory(set)
    """The storages whose values go into arithmetic."""
    rankings: dict[int, Ranking] = attrs.Factory(dict)
    rivals: dict[int, Tensor] = attrs.Factory(dict)
    """By the storage of a choice's indices: which are right, and which keys take part in a tie."""
    step: int = 0
    _draws: int = 0
    _squares: dict[int, Tensor] = attrs.Factory(dict)

    def begin(self, step: int) -> None:
        self.step, self._draws = step, 0

    @property
    def rows(self) -> int:
        return 1 + len(self.samples)

    @property
    def first_far(self) -> int:
        """The row at which the far samples start."""
        return 1 + sum(sample < NEAR for sample in self.samples)

    def narrow(self, ref: Ref) -> Format | None:
        """The 16-bit type to which a kernel may round this value."""
        return None if self.strict or not ref.history.narrow else format_of(ref.history.narrow)

    def per_row(self, values: Sequence[float], like: Tensor) -> Tensor:
        """One number for each sample and 0 for the exact row, shaped to multiply `like`."""
        column = torch.tensor([0.0, *values], dtype=torch.float64, device=self.device)
        return column.view(-1, *[1] * (like.ndim - 1))

    def errors(self, keys: Tensor, shared: float = 0) -> Tensor:
        """Rows of unit errors, with a `shared` part that is the same in all elements.

        An element's error is looked up by its key, since equal values round alike. A sum of n
        equal values therefore gets n times their error, not the root of n times.
        """
        self._draws += 1
        chance = random.Random(f"{self.seed} {self.step} {self._draws}")
        signs, multiplier = chance.getrandbits(SAMPLES), chance.getrandbits(31) | 1
        sizes = [(1 if n < NEAR else FAR_SIZE) * (-1) ** (signs >> n & 1) for n in self.samples]
        hashed = keys.reshape(1, -1) * multiplier
        columns = hashed.bitwise_right_shift_(31 - _COLUMN_BITS).bitwise_and_(_COLUMNS - 1)
        errors = _table(self.device, self.samples).gather(1, columns.expand(self.rows, -1))
        if shared:
            errors += shared
        return errors.mul_(self.per_row(sizes, errors)).view(self.rows, *keys.shape)

    def scattered(self, like: Tensor) -> Tensor:
        """Rows of unit errors that differ from element to element, whatever their values."""
        places = torch.arange(like.numel(), device=self.device).view(like.shape)
        return self.errors(places * (places + 1) // 2 % 2**31)

    def rounded(
        self, value: Tensor, format: Format, other: Tensor | None = None, shared: float = 0
    ) -> Tensor:
        """After a rounding to `format`, and further errors with the standard deviation `other`."""
        exact = value[0]
        size = exact.abs()
        floor = max(self.underflow(format), self.underflow(self.wide))
        spread = size * deviation(format)
        if format.name in self.arithmetic.truncated:
            shared = max(shared, 1.5)
        if other is not None:
            spread = spread.hypot(other)
        spread = finite(spread.maximum(size.clamp(max=floor))).copysign(exact)
        # Values within a quarter of a step round nearly alike, and all that underflow do.
        keys = size.clamp(min=floor).view(torch.int64) >> (50 - min(format.precision, 22))
        errors = self.errors(keys & (2**31 - 1), shared)
        return torch.addcmul(value, errors, spread, out=errors)

    def underflow(self, format: Format) -> float:
        """Values up to this size may become zero."""
        flushed = format.name in self.arithmetic.flushed
        return format.smallest_normal if flushed else format.smallest / 2

    def overflowed(self, value: Tensor, ref: Ref) -> Tensor:
        """Every other sample overflows where the reference's own type would, or the kernel's."""
        if ref.storage not in self.computed_with:
            return value  # an output's rounding is judged by itself
        dtype = ref.dtype
        largest = min(torch.finfo(dtype).max, self.wide.largest)
        # Errors alone can carry a value past the end of a range as short as F16's.
        seen = value if dtype.itemsize == 2 and largest < 2**16 else value[0]
        if not seen.numel() or max(map(abs, map(float, finite(seen).aminmax()))) < largest * 0.9:
            return value
        overflows = self.per_row([n % 2 for n in self.samples], value).bool()
        return torch.where(overflows & (value.abs() > largest), value * math.inf, value)

    def doubted(self, value: Tensor, where: Tensor) -> Tensor:
        """Any value is possible in these elements."""
        if not where.any():
            return value
        value = value.double().expand(self.rows, *value.shape[1:]).clone()
        value[self.first_far :].masked_fill_(where, math.nan)
        return value

    def jumps(self, sizes: Tensor) -> Tensor:
        """Errors for the far samples, where an element may or may not jump by so much.

        The first far sample makes all the jumps. The others have them at random sizes, since two
        jumps that were only made or not made would too often cancel in every sample of a sum.
        """
        shares = self.scattered(sizes)
        shares *= self.per_row([(n > NEAR) * _JUMP_SIZE / FAR_SIZE for n in self.samples], shares)
        shares += self.per_row([n == NEAR for n in self.samples], shares)
        return torch.where(shares == 0, 0, shares * sizes)

    def spread_of(self, value: Tensor) -> Tensor:
        """The standard deviation of this step's operand, by the near samples of all passes."""
        squares = finite(value[1 : self.first_far] - value[0]).square().sum(0)
        self._squares[self.step] = squares = squares + self._squares.get(self.step, 0)
        return (squares / NEAR).sqrt()

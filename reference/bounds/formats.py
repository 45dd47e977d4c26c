"""Binary floating-point formats, modelled in float64."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array, DType, FloatEncoding

_EXPONENT_BITS = np.int64(0x7FF0_0000_0000_0000)


@attrs.frozen(slots=False, eq=False)
class Format:
    name: str
    encoding: FloatEncoding

    @cached_property
    def precision(self) -> int:
        return self.encoding.precision

    @cached_property
    def unit_roundoff(self) -> float:
        return 2.0**-self.precision

    @cached_property
    def smallest_normal(self) -> float:
        return 2.0**self.encoding.min_exponent

    @cached_property
    def smallest(self) -> float:
        return self.smallest_normal * 2 * self.unit_roundoff

    @cached_property
    def largest(self) -> float:
        return self.encoding.largest

    def ulp(self, x: Any) -> Array:
        """The spacing of the format's values at x."""
        power = (np.asarray(x, np.float64).view(np.int64) & _EXPONENT_BITS).view(np.float64)
        spacing: Array = power.clip(self.smallest_normal, 2.0**self.encoding.max_exponent)
        spacing *= 2 * self.unit_roundoff
        return spacing

    def round(self, x: Any, direction: Callable[[Any], Any] = np.rint) -> Array:
        """x on the format's grid, or infinity if that lies past the largest finite value."""
        if direction is np.rint and self is F32:
            return np.asarray(x).astype(np.float32).astype(np.float64)
        spacing = self.ulp(x)
        rounded = direction(x / spacing)
        rounded *= spacing
        overflows = np.abs(rounded) > self.largest
        if np.count_nonzero(overflows):
            rounded = np.where(overflows, np.copysign(np.inf, rounded), rounded)
        return np.asarray(rounded)

    def held(self, rounded: Array) -> Array:
        """What the format holds for rounded values: not every one has an infinity."""
        return (
            rounded if self.encoding.has_infinity else np.where(np.isinf(rounded), np.nan, rounded)
        )


FORMATS: dict[str, Format] = {
    dtype.value: Format(dtype.value, dtype.traits.encoding)
    for dtype in DType
    if dtype.traits.encoding
}
F16, F32, F64 = FORMATS["F16"], FORMATS["F32"], FORMATS["F64"]
# No tensor has this type, but matrix units narrow their factors to it.
FORMATS["TF32"] = Format("TF32", FloatEncoding(11, -126, 127))


def widest(*formats: Format | None) -> Format | None:
    return max(filter(None, formats), key=lambda format: format.precision, default=None)


def gamma(roundings: Any, unit_roundoff: float) -> Any:
    """The relative error that so many roundings can build up.

    This is (1 + u)^n - 1, which unlike Higham's n*u / (1 - n*u) holds for every n.
    """
    return np.expm1(roundings * np.log1p(unit_roundoff))

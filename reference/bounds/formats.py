"""Binary floating-point formats, modelled in float64."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from kernelproof.dtypes import Array

_EXPONENT_BITS = np.int64(0x7FF0_0000_0000_0000)


@attrs.frozen(slots=False)
class Format:
    name: str
    precision: int
    max_exponent: int

    @cached_property
    def unit_roundoff(self) -> float:
        return 2.0**-self.precision

    @cached_property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.max_exponent)

    @cached_property
    def smallest(self) -> float:
        return self.smallest_normal * 2 * self.unit_roundoff

    @cached_property
    def largest(self) -> float:
        return 2.0**self.max_exponent * (2 - 2 * self.unit_roundoff)

    def ulp(self, x: Any) -> Array:
        """The spacing of the format's values at x."""
        power = (np.asarray(x, np.float64).view(np.int64) & _EXPONENT_BITS).view(np.float64)
        normal = np.minimum(np.maximum(power, self.smallest_normal), 2.0**self.max_exponent)
        spacing: Array = normal * (2 * self.unit_roundoff)
        return spacing

    def round(self, x: Any, direction: Callable[[Any], Any] = np.rint) -> Array:
        """x on the format's grid, or infinity if that lies past the largest finite value."""
        if direction is np.rint and self.name == "F32":
            return np.asarray(x).astype(np.float32).astype(np.float64)
        spacing = self.ulp(x)
        rounded = direction(x / spacing) * spacing
        return np.where(np.abs(rounded) > self.largest, np.copysign(np.inf, rounded), rounded)


F16 = Format("F16", 11, 15)
F32 = Format("F32", 24, 127)
F64 = Format("F64", 53, 1023)
FORMATS = {
    format.name: format
    for format in (F16, Format("BF16", 8, 127), Format("TF32", 11, 127), F32, F64)
}


def gamma(roundings: Any, unit_roundoff: float) -> Any:
    """The relative error that so many roundings can build up.

    This is (1 + u)^n - 1, which unlike Higham's n*u / (1 - n*u) holds for every n.
    """
    return np.expm1(roundings * np.log1p(unit_roundoff))

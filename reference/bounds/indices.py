"""Results that are the place of a largest value, of which there may be several."""

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.dtypes import Array, DType
from kernelproof.reference.bounds.expected import Expected


@attrs.frozen(eq=False)
class Places(Expected):
    """Indices. The legal ones need not be neighbours, so `lo` and `hi` cannot describe them."""

    legal: Array = attrs.field(kw_only=True)
    """The output's axes, and one more that says of each index whether it is legal."""

    @classmethod
    def marked(cls, legal: Array, dtype: DType) -> "Places":
        return cls(dtype, np.asarray(legal.argmax(-1), dtype.storage), legal=legal)

    def admits(self, actual: Array) -> Array:
        inside = (actual >= 0) & (actual < self.legal.shape[-1])
        indices = np.where(inside, actual, 0).astype(np.intp)[..., None]
        return np.asarray(inside & np.take_along_axis(self.legal, indices, -1)[..., 0] | self.free)


def of_the_largest(values: Array, arithmetic: Arithmetic) -> Array:
    """Marks the places along the last axis that a kernel may give for the largest value."""
    is_nan = values != values
    largest = values == np.fmax.reduce(values, -1, keepdims=True)
    largest = _tie_broken(largest, arithmetic.ties)
    has_nan = is_nan.any(-1, keepdims=True)
    if arithmetic.nan == "propagate":
        return np.where(has_nan, _tie_broken(is_nan, arithmetic.ties), largest)
    # A search that ignores NaN may end where it began, if it finds nothing above its start value.
    found_nothing = (is_nan | (values == -np.inf)).all(-1, keepdims=True) & has_nan
    return np.asarray(largest | found_nothing | is_nan & (arithmetic.nan == "any"))


def _tie_broken(tied: Array, rule: str) -> Array:
    if rule == "any":
        return tied
    last = tied.shape[-1] - 1
    kept = tied.argmax(-1) if rule == "first" else last - tied[..., ::-1].argmax(-1)
    return np.asarray(tied & (np.arange(last + 1) == kept[..., None]))

"""Steps toward values that are easy to read."""

from collections.abc import Iterator

import numpy as np

from kernelproof.tensors import Tensor
from kernelproof.validation.check.preparing import PreparedCase


def counted(prepared: PreparedCase) -> Iterator[PreparedCase]:
    """With inputs of 1, 2, 3 or of -1, -2, -3, which show where each result came from."""
    specs = prepared.case.inputs
    ends = np.cumsum([spec.size for spec in specs])
    for sign in (1, -1):
        if all(s.dtype.limits[0] <= sign * ends[-1] <= s.dtype.limits[1] for s in specs):
            parts = np.split(sign * np.arange(1, ends[-1] + 1), ends[:-1])
            arrays = (
                p.reshape(s.shape).astype(s.dtype.storage)
                for p, s in zip(parts, specs, strict=True)
            )
            yield PreparedCase(prepared.case, list(map(Tensor.of, arrays, specs)))


def plainer(prepared: PreparedCase) -> Iterator[PreparedCase]:
    """Ever smaller blocks of an input become 0, 1 or -1, or are rounded to few digits."""
    inputs = prepared.whole.inputs
    for index, tensor in enumerate(inputs):
        flat = tensor.array.ravel()
        with np.errstate(all="ignore"):
            numbers = flat.astype(float)
            rounded = (
                [np.round(numbers, digits) for digits in (0, 1, 2)] if tensor.dtype.is_float else []
            )
            halved = [] if tensor.dtype.is_float else [flat // 2 + (flat < -1)]
            choices = [np.zeros_like(flat), np.sign(numbers), *rounded, *halved]
            choices = [
                np.nan_to_num(c, posinf=np.inf, neginf=-np.inf).astype(flat.dtype) for c in choices
            ]
        for block in dict.fromkeys(max(flat.size >> power, 1) for power in range(10)):
            for start in range(0, flat.size, block):
                part = slice(start, start + block)
                for choice in choices:
                    if np.array_equal(choice[part], flat[part]):
                        break  # the choices further on are less plain
                    changed = flat.copy()
                    changed[part] = choice[part]
                    simpler = Tensor.of(changed.reshape(tensor.shape), tensor.spec)
                    yield PreparedCase(
                        prepared.case, (*inputs[:index], simpler, *inputs[index + 1 :])
                    )

"""Steps toward values that are easy to read."""

import itertools
from collections.abc import Callable, Iterator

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


def plainest(prepared: PreparedCase, fails: Callable[[PreparedCase], bool]) -> PreparedCase:
    """Ever smaller blocks of the inputs become 0, 1 or -1, or are rounded to few digits."""
    longest = max(spec.size for spec in prepared.case.inputs)
    blocks = [1 << power for power in reversed(range(longest.bit_length() + 1))]
    # Zeros come first, since they leave few values to work on.
    for choices, block in itertools.product((1, None), blocks):
        for index, spec in enumerate(prepared.case.inputs):
            for start in range(0, spec.size, block) if block < 2 * spec.size else ():
                part = slice(start, start + block)
                while plainer := next(
                    filter(fails, itertools.islice(_plainer(prepared, index, part), choices)), None
                ):
                    prepared = plainer
    return prepared


def _plainer(prepared: PreparedCase, index: int, part: slice) -> Iterator[PreparedCase]:
    inputs = prepared.whole.inputs
    tensor, flat = inputs[index], inputs[index].array.ravel()
    with np.errstate(all="ignore"):
        numbers = flat[part].astype(float)
        if tensor.dtype.is_float:
            nearby = [np.round(numbers, digits) for digits in (0, 1, 2)]
        else:
            nearby = [flat[part] // 2 + (flat[part] < -1)]
        choices = [
            np.nan_to_num(choice, posinf=np.inf, neginf=-np.inf).astype(flat.dtype)
            for choice in (np.zeros_like(numbers), np.sign(numbers), *nearby)
        ]
    for choice in choices:
        if np.array_equal(choice, flat[part]):
            return  # the choices further on are less plain
        changed = flat.copy()
        changed[part] = choice
        simpler = Tensor.of(changed.reshape(tensor.shape), tensor.spec)
        yield PreparedCase(prepared.case, (*inputs[:index], simpler, *inputs[index + 1 :]))

"""Steps toward values that are easy to read."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from kernelproof import blocks
from kernelproof.dtypes import BLOCK, Array
from kernelproof.tensors import Tensor
from kernelproof.validation.check.preparing import PreparedCase


def counted(prepared: PreparedCase) -> Iterator[PreparedCase]:
    """With inputs of 1, 2, 3 or of -1, -2, -3, which show where each result came from."""
    specs = prepared.case.inputs
    ends = np.cumsum([spec.size for spec in specs])
    for sign in () if any(spec.dtype.is_block for spec in specs) else (1, -1):
        if all(s.dtype.limits[0] <= sign * ends[-1] <= s.dtype.limits[1] for s in specs):
            parts = np.split(sign * np.arange(1, ends[-1] + 1), ends[:-1])
            arrays = (
                p.reshape(s.shape).astype(s.dtype.storage)
                for p, s in zip(parts, specs, strict=True)
            )
            yield PreparedCase(prepared.case, list(map(Tensor.of, arrays, specs)))


def plainest(prepared: PreparedCase, fails: Callable[[PreparedCase], bool]) -> PreparedCase:
    """Ever smaller parts of the inputs become 0, 1 or -1, or are rounded to few digits."""
    longest = max(spec.size for spec in prepared.case.inputs)
    lengths = [1 << power for power in reversed(range(longest.bit_length() + 1))]
    # Zeros come first, since they leave few values to work on.
    for choices, length in itertools.product((1, None), lengths):
        for index, spec in enumerate(prepared.case.inputs):
            for start in range(0, spec.size, length) if length < 2 * spec.size else ():
                part = slice(start, start + length)
                while plainer := next(
                    filter(fails, itertools.islice(_plainer(prepared, index, part), choices)), None
                ):
                    prepared = plainer
    return prepared


def _plainer(prepared: PreparedCase, index: int, part: slice) -> Iterator[PreparedCase]:
    inputs, tensor = prepared.whole.inputs, prepared.whole.inputs[index]
    for array in (_plainer_blocks if tensor.dtype.is_block else _plainer_numbers)(tensor, part):
        if np.array_equal(array, tensor.array, equal_nan=True):
            return  # the choices further on are less plain
        simpler = Tensor.of(array, tensor.spec)
        yield PreparedCase(prepared.case, (*inputs[:index], simpler, *inputs[index + 1 :]))


def _plainer_numbers(tensor: Tensor, part: slice) -> Iterator[Array]:
    flat = tensor.array.ravel()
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
    return (_with_part(tensor.array, part, choice) for choice in choices)


def _plainer_blocks(tensor: Tensor, part: slice) -> Iterator[Array]:
    """The codes of 0, then those of 1 and -1. Whole blocks also get a scale of 1, or only that."""
    dtype = tensor.dtype
    codes, scales = blocks.split(tensor.array, dtype)
    signs = np.sign(blocks.levels_of(codes, dtype))
    whole = slice(part.start // BLOCK, part.stop // BLOCK if part.start % BLOCK == 0 else 0)
    ones = _with_part(scales, whole, blocks.scales_near(1, dtype))
    for values in (0 * signs, signs):
        plain = blocks.split(blocks.unscaled(values, dtype), dtype)[0]
        yield blocks.joined(_with_part(codes, part, plain.ravel()[part]), ones, dtype)
    yield blocks.joined(codes, ones, dtype)


def _with_part(array: Array, part: slice, values: Array) -> Array:
    changed = array.flatten()
    changed[part] = values
    return changed.reshape(array.shape)

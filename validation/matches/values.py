"""Values for a function whose meaning is not known: those that expose faults in many kernels.

Replay lines rest on these, so a generator's output never changes: a new one gets a new name.
"""

from contextlib import suppress
from functools import lru_cache

import numpy as np
import torch

from kernelproof.case import Case
from kernelproof.dtypes import Array
from kernelproof.fixtures.randomness import Random
from kernelproof.fixtures.values import generator_named, value_generator
from kernelproof.op import Op
from kernelproof.tensors import TensorSpec
from kernelproof.validation.matches.function_op import FunctionOp, plain_inputs

# exp overflows F32 past 88.7 and F64 past 709.8, and vanishes about as far below zero.
_LEVELS = (0, 95, -110, 750, -800)


def _ordinary(random: Random, case: Case, index: int) -> Array:
    return np.asarray(generator_named("uniform")(random, case, index))


def _is_data(case: Case, index: int) -> bool:
    """Whether this is the input that the function is about, and not a weight or an index."""
    return index == case.op.main_input() and case.inputs[index].dtype.is_float


def _lines(case: Case, index: int) -> tuple[int, ...]:
    """The shape with one element for each line along the last axis."""
    shape = case.inputs[index].shape
    return (*shape[:-1], 1) if shape else ()


def _bounding_axis(case: Case, index: int) -> str | None:
    return case.axes.signature.operand(index).bounding_axis if case.axes else None


@value_generator("fractions")
def _fractions(random: Random, case: Case, index: int) -> Array:
    """Their dot products stay small, so that every term of a softmax over them counts."""
    values = _ordinary(random, case, index)
    return values.astype(np.float64) / 8 if case.inputs[index].dtype.is_float else values


@value_generator("tiny")
def _tiny(random: Random, case: Case, index: int) -> Array:
    """Around a thousandth, where an epsilon matters."""
    values = _ordinary(random, case, index)
    return values.astype(np.float64) / 2048 if _is_data(case, index) else values


@value_generator("shifted")
def _shifted(random: Random, case: Case, index: int) -> Array:
    """Each line lies at a level of its own, so only that line's maximum keeps exp in range."""
    values = _ordinary(random, case, index)
    if not _is_data(case, index):
        return values
    return np.asarray(values.astype(np.float64) + random.choice(_lines(case, index), _LEVELS))


@value_generator("constant_lines")
def _constant_lines(random: Random, case: Case, index: int) -> Array:
    """Every element ties for the maximum, and the variance is zero."""
    if not _is_data(case, index):
        return _ordinary(random, case, index)
    levels = random.choice(_lines(case, index), (0, 1, -2.5, 3.3))
    return np.broadcast_to(levels, case.inputs[index].shape).copy()


@value_generator("equal_indices")
def _equal_indices(random: Random, case: Case, index: int) -> Array:
    """All indices are the same, so that many terms meet in one sum."""
    if not (case.axes and (axis := _bounding_axis(case, index))):
        return _ordinary(random, case, index)
    return np.full(
        case.inputs[index].shape, random.integers((), 0, max(case.axes.sizes[axis] - 1, 0))
    )


@value_generator("masked_start")
def _masked_start(random: Random, case: Case, index: int) -> Array:
    """Lines start with -inf, in an input where the reference bears that. The end stays open.

    The first line keeps one element alone, so that a running maximum stays -inf for whole blocks.
    """
    if case.axes and (axis := _bounding_axis(case, index)):
        return np.full(case.inputs[index].shape, max(case.axes.sizes[axis] - 1, 0))
    values = _ordinary(random, case, index)
    if index != _maskable_input(case.op, case.inputs):
        return values
    length = values.shape[-1]
    edges = random.integers(_lines(case, index), 0, length - 1)
    edges.flat[0] = length - 1
    return np.where(np.arange(length) < edges, -np.inf, values.astype(np.float64))


@lru_cache(maxsize=1)
def _maskable_input(op: Op, specs: tuple[TensorSpec, ...]) -> int | None:
    """The first in which a leading -inf is a mask, rather than a value that means nothing."""
    if not isinstance(op, FunctionOp):
        return None
    contract, reference = op.contract(*specs), op.bound(op.matched.reference)
    for index, spec in enumerate(specs):
        if spec.dtype.is_float and spec.shape and spec.size:
            inputs = plain_inputs(op, specs, "cpu")
            masked = [tensor.clone() for tensor in inputs]
            masked[index][..., :-1] = -torch.inf
            with suppress(Exception), torch.no_grad():  # the user's own code
                plain, result = (contract.results_of(reference, *x)[0] for x in (inputs, masked))
                is_borne = result.isfinite().any() and not result.isnan().any()
                if is_borne and not _stays_in_place(result != plain, spec.shape[-1]):
                    return index
    return None


def _stays_in_place(changed: torch.Tensor, length: int) -> bool:
    """Whether -inf changes its own places and no other, as in an activation or an optimizer."""
    if changed.shape[-1:] != (length,):
        return False
    return bool(changed[..., :-1].any() and not changed[..., -1].any())


@value_generator("unused_nan")
def _unused_nan(random: Random, case: Case, index: int) -> Array:
    """NaN at the end of an axis that indices or lengths refer to, where none of them reaches."""
    values, spec = _ordinary(random, case, index), case.inputs[index]
    if case.axes is None:
        return values
    axes = {_bounding_axis(case, other) for other in range(len(case.inputs))}
    axes = {axis for axis in axes if axis and case.axes.sizes[axis] > 1}
    if (own := _bounding_axis(case, index)) and own in axes:
        is_index = case.axes.signature.operand(index).below is not None
        return random.integers(spec.shape, not is_index, case.axes.sizes[own] - 1 - is_index)
    for place, axis in enumerate(case.axes.names[index] if spec.dtype.is_float else ()):
        if axis in axes:
            np.moveaxis(values, place, 0)[-1] = np.nan
    return values

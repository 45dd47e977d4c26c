"""Finds the axes along which a case may be cut.

A signature says which axes belong together, but not along which the results are independent: a
softmax and an add look alike. So the reference is asked, on a small case with the same parameters.
"""

from collections.abc import Sequence
from contextlib import suppress

import attrs
import numpy as np

from kernelproof.arithmetic import Arithmetic
from kernelproof.case import DEFAULT_VALUES, Case, view_fields
from kernelproof.errors import InvalidConfiguration, UsageError
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.reference.bounds.expected import Expected
from kernelproof.reference.bounds.precision import Shortcut
from kernelproof.signature import Axes
from kernelproof.validation.check.defining import OpDefinition
from kernelproof.validation.check.halving import along, halved
from kernelproof.validation.check.piece import Piece

_SHORT, _LONG_ELEMENTS = 7, 1 << 18
_SMALL_EXTENTS = (3, 2, 4, 6, 8, 12, 16, 32, 64)


def is_independent(definition: OpDefinition, case: Case, axis: str) -> bool:
    """Whether the reference gives the same results for the parts of an axis as for the whole.

    A short axis is cut at every place. A long one shows what reaches only far, as a window does.
    """
    axes = definition.cases.axes_of(case)
    if any(operand.bounding_axis == axis for operand in axes.signature.inputs.values()):
        return False
    try:
        small = _resized(case, axes, sizes := {axis: _SHORT})
        for other in (other for other in axes.free if other != axis):
            for extent in (n for n in _SMALL_EXTENTS if n < axes.sizes[other]):
                with suppress(InvalidConfiguration):
                    small = _resized(case, axes, sizes | {other: extent})
                    sizes[other] = extent
                    break
        length = min(axes.sizes[axis], _SHORT * _LONG_ELEMENTS // small.size)
        probes = [(small, range(1, _SHORT))]
        if length > _SHORT:
            probes.append(
                (_resized(case, axes, sizes | {axis: length}), range(length // 2, length)[:1])
            )
        return all(_agrees(definition, axes, probe, axis, places) for probe, places in probes)
    except UsageError:  # the op or its reference does not take such a case
        return False


def _resized(case: Case, axes: Axes, sizes: dict[str, int]) -> Case:
    shapes = axes.shapes(case.op, sizes)
    return case.varied(shapes, values=DEFAULT_VALUES, in_place=None, **view_fields(()))


def _agrees(
    definition: OpDefinition, like: Axes, case: Case, axis: str, places: Sequence[int]
) -> bool:
    def exact_results(piece: Piece) -> list[np.ndarray]:
        return [_exact(e) for e in definition.expected(piece, Arithmetic(), None, Shortcut(0))]

    whole = Piece(case.op, inputs_of(case, seed=0), case.outputs)
    axes = like.signature.bind(case.op, [spec.shape for spec in case.inputs])
    results = exact_results(whole)
    for place in places:
        halves = halved(whole, along(whole, axes, axis, place))
        for half in halves:
            for index, exact in enumerate(exact_results(half)):
                part = results[index][attrs.evolve(half, output=index).window]
                # Only the order of a sum in float64 may differ.
                slack = 1e-11 * np.abs(np.nan_to_num(part, posinf=0, neginf=0)).max(initial=0)
                if not np.allclose(exact, part, 0, slack, equal_nan=True):
                    return False
        if not halves:
            return False
    return True


def _exact(expected: Expected) -> np.ndarray:
    """Before the last rounding, where a difference could vanish."""
    values = expected.value if expected.real is None else expected.real.exact
    return np.broadcast_to(values, expected.value.shape).astype(np.float64)

"""Steps toward plainer memory, parameters, shapes and quantization. They hold for any op."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from kernelproof.case import view_fields
from kernelproof.dtypes import BLOCK
from kernelproof.errors import InvalidConfiguration
from kernelproof.fixtures.domains import confined
from kernelproof.fixtures.inputs import inputs_of
from kernelproof.fixtures.randomness import Random
from kernelproof.parameters import Pad, Pair
from kernelproof.tensors import Tensor
from kernelproof.validation.check.defining import axes_of
from kernelproof.validation.check.preparing import PreparedCase

Step: TypeAlias = Callable[[PreparedCase], Iterator[PreparedCase | None]]
"""Gives simpler problems, the boldest first, and None for each that turns out invalid."""


def _varied(
    prepared: PreparedCase, tensors: Sequence[Tensor] | None = None, **changes: Any
) -> PreparedCase | None:
    """With other inputs or other attributes of the case, if that is valid."""
    tensors = tensors or prepared.whole.inputs
    try:
        case = prepared.case.varied(inputs=tuple(tensor.spec for tensor in tensors), **changes)
    except InvalidConfiguration:
        return None
    return PreparedCase(
        case, [confined(case, i, t, Random("shrunk")) for i, t in enumerate(tensors)]
    )


def _shortened(
    prepared: PreparedCase, sizes: Mapping[str, int], ends: bool = False
) -> PreparedCase | None:
    """With the starts or the ends of some axes. An integer parameter counts as an axis too."""
    op, axes = prepared.case.op, axes_of(prepared.case)
    for spec, names in zip(prepared.case.inputs, axes.names, strict=True):
        if spec.dtype.is_block and (name := names[spec.block_axis]) in sizes:
            sizes = {**sizes, name: sizes[name] + -sizes[name] % BLOCK}
    if all(axes.sizes.get(name) == extent for name, extent in sizes.items()):
        return None
    try:
        op = op.replace(**{name: n for name, n in sizes.items() if name in op.parameters()})
        shapes = axes.shapes(op, {name: n for name, n in sizes.items() if name in axes.sizes})
    except InvalidConfiguration:
        return None
    tensors = list(prepared.whole.inputs)
    for index, shape in enumerate(shapes):
        for axis, (old, new) in enumerate(zip(tensors[index].shape, shape, strict=True)):
            start = max(old - new, 0) * ends
            tensors[index] = tensors[index].sliced(axis, start, start + new)
    return _varied(prepared, tensors, op=op)


def _plainer_memory(prepared: PreparedCase) -> Iterator[PreparedCase | None]:
    views = prepared.case.views
    if prepared.case.in_place is not None:
        yield _varied(prepared, in_place=None)
    if prepared.case.view_kinds:
        yield _varied(prepared, **view_fields(()))
    for index, view in enumerate(views):
        for plainer in view.plainer():
            changed = _varied(
                prepared, **view_fields((*views[:index], plainer, *views[index + 1 :]))
            )
            if changed and changed.case.views != views:  # in place, the output follows the input
                yield changed


def _smaller(value: Any) -> Iterator[Any]:
    if isinstance(value, Pair | Pad):
        least = 1 if isinstance(value, Pair) else 0
        yield type(value)(*(min(part, least + 1) for part in value))
        for name, part in value._asdict().items():
            lower = dict.fromkeys(n for n in (least, part // 2, part - 1) if least <= n < part)
            yield from (value._replace(**{name: n}) for n in lower)
    elif isinstance(value, int) and not isinstance(value, bool) and value > 0:
        yield from dict.fromkeys((value // 2, value - 1))


def _plainer_parameters(prepared: PreparedCase) -> Iterator[PreparedCase | None]:
    op = prepared.case.op
    for name in op.parameters():
        value, default = getattr(op, name), op.default(name)
        # A global window, with no kernel, is no plainer than a small one.
        usable = default is not attrs.NOTHING and not (isinstance(value, Pair) and default is None)
        for other in (*[default] * usable, *_smaller(value)) if value != default else ():
            try:
                plainer = op.replace(**{name: other})
            except InvalidConfiguration:
                continue
            if plainer != op:
                yield _varied(prepared, op=plainer)


def _free_sizes(prepared: PreparedCase) -> dict[str, int]:
    """The longest first."""
    axes = axes_of(prepared.case)
    return {axis: axes.sizes[axis] for axis in sorted(axes.free, key=lambda a: -axes.sizes[a])}


def _capped(prepared: PreparedCase) -> Iterator[PreparedCase | None]:
    """All axes at once, since each step may cost a crash or a deadline."""
    sizes = _free_sizes(prepared)
    for cap in (1, 2, 3, 5, 9, 16, 17):
        if longer := [axis for axis, extent in sizes.items() if extent > cap]:
            yield _shortened(prepared, dict.fromkeys(longer, cap))


def _shorter_axes(prepared: PreparedCase) -> Iterator[PreparedCase | None]:
    for axis, extent in _free_sizes(prepared).items():
        # Powers of two keep an axis aligned, and a long one gets short in few steps.
        powers = [1 << power for power in range(extent.bit_length())]
        cuts = [*(extent >> power for power in range(1, extent.bit_length())), *powers[::-1]]
        for length in dict.fromkeys(
            [*powers, *(p + 1 for p in powers[3:]), *(extent - c for c in cuts)]
        ):
            for ends in (False, True) if 0 < length < extent else ():
                yield _shortened(prepared, {axis: length}, ends)


def _shorter_together(prepared: PreparedCase) -> Iterator[PreparedCase | None]:
    """Sizes that must stay equal to another, or multiples of it, as channels are of `groups`."""
    counts = {name: n for name, n in prepared.case.op.arguments().items() if type(n) is int}
    sizes = {name: n for name, n in (_free_sizes(prepared) | counts).items() if n > 1}
    for unit in dict.fromkeys(sizes.values()):
        multiples = {name: n // unit for name, n in sizes.items() if n % unit == 0}
        for smaller in dict.fromkeys((1, unit // 2, unit - 1)) if len(multiples) > 1 else ():
            yield _shortened(prepared, {name: n * smaller for name, n in multiples.items()})


def _shorter_with_new_values(prepared: PreparedCase) -> Iterator[PreparedCase | None]:
    """The values that a failure needs may lie far apart. Drawn anew, they may lie close."""
    for axis, extent in _free_sizes(prepared).items() if prepared.case.axes else ():
        shorter = _shortened(prepared, {axis: extent // 2}) if extent > 1 else None
        for values, seed in itertools.product((prepared.case.values, "repeated"), range(3)):
            if shorter:
                case = attrs.evolve(shorter.case, values=values)
                yield PreparedCase(case, inputs_of(case, seed))


def _shorter_with_one_value(prepared: PreparedCase) -> Iterator[PreparedCase | None]:
    """A tail may have to hold the same values as the body, which a cut would separate."""
    inputs = prepared.whole.inputs
    for row in (0, -1) if all(t.size and not t.dtype.is_block for t in inputs) else ():
        lasts = (np.atleast_1d(t.array)[..., -1].flat[row] for t in inputs)
        filled = (np.full_like(t.array, last) for t, last in zip(inputs, lasts, strict=True))
        flat = _varied(prepared, list(map(Tensor.of, filled, prepared.case.inputs)))
        yield from _capped(flat) if flat else ()


def _fewer_inputs_and_axes(prepared: PreparedCase) -> Iterator[PreparedCase | None]:
    inputs, axes = prepared.whole.inputs, axes_of(prepared.case)
    if len(inputs) > prepared.case.op.arity[0]:
        for index in reversed(range(len(inputs))):
            within = prepared.case.within[:index] + prepared.case.within[index + 1 :]
            yield _varied(prepared, inputs[:index] + inputs[index + 1 :], within=within)
    if any(t.channel_axis is not None for t in inputs) or max(map(len, axes.names)) < 2:
        return
    for axis in (axis for axis, extent in axes.sizes.items() if extent == 1):
        places = [tuple(i for i, name in enumerate(names) if name == axis) for names in axes.names]
        if any(places):
            yield _varied(prepared, list(map(_squeezed, inputs, places)))


def _squeezed(tensor: Tensor, axes: Sequence[int]) -> Tensor:
    spec = tensor.spec
    if not spec.dtype.is_block:
        return Tensor.of(np.squeeze(tensor.array, tuple(axes)), spec)
    behind = sum(axis > len(spec.shape) + spec.block_axis for axis in axes)
    array = np.squeeze(tensor.array, tuple(map(spec.stored_axis, axes)))
    return Tensor.of(
        array, attrs.evolve(spec, block_axis=spec.block_axis + behind).holding(array.shape)
    )


def _plainer_quantization(prepared: PreparedCase) -> Iterator[PreparedCase | None]:
    specs = (*prepared.case.inputs, prepared.case.outputs[0])
    eligible = [i for i, s in enumerate(specs) if s.dtype.is_quantized and s.channel_axis is None]
    for field, plain in (("zero_point", 0), ("scale", 1.0), ("zero_point", 1), ("scale", 2.0)):
        odd = [i for i in eligible if getattr(specs[i], field) not in (plain, plain - 1)]
        change: dict[str, Any] = {field: plain}
        for chosen in (odd, *([index] for index in odd)) if odd else ():
            *changed, out = (
                attrs.evolve(spec, **change) if index in chosen else spec
                for index, spec in enumerate(specs)
            )
            arrays = (tensor.array for tensor in prepared.whole.inputs)
            yield _varied(prepared, list(map(Tensor.of, arrays, changed)), out=out)


STEPS: tuple[Step, ...] = (
    _capped,
    _plainer_memory,
    _shorter_axes,
    _shorter_together,
    _plainer_parameters,
    _fewer_inputs_and_axes,
    _plainer_quantization,
    _shorter_with_new_values,
    _shorter_with_one_value,
)

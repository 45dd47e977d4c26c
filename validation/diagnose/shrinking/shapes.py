"""Steps toward plainer memory, parameters, shapes and quantization. They hold for any op."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import attrs

from kernelproof.case import Case
from kernelproof.errors import InvalidConfiguration
from kernelproof.ops.parameters import NO_PAD, Pad, Pair
from kernelproof.tensors import Tensor, TensorInfo
from kernelproof.validation.check.problem import Problem
from kernelproof.validation.check.question import sliced

Step: TypeAlias = Callable[[Problem], Iterator[Problem | None]]
"""Gives simpler problems, the boldest first, and None for each that turns out invalid."""


def varied(
    problem: Problem, inputs: Sequence[Tensor] | None = None, out: Any = None, **changes: Any
) -> Problem | None:
    """With other inputs, another first output or other fields of the case, if that is valid."""
    case, inputs = attrs.evolve(problem.case, data=(), **changes), inputs or problem.question.inputs
    specs = tuple(tensor.spec for tensor in inputs)
    out = out or case.outputs[0]
    try:
        shape = () if out.channel_axis is None else case.op.default_outputs(*specs)[0].shape
        scale, zero = (q[: shape[out.channel_axis]] if shape else q for q in out.quantization)
        info = TensorInfo(None, out.dtype, scale, zero, out.channel_axis)
        outputs = case.op.infer(specs, info if case.op.requantizes else None)
        pads = (case.memory_pad * 2)[: len(specs) + len(outputs)]
        draft = attrs.evolve(case, inputs=specs, outputs=outputs, memory_pad=pads)
        return Problem(Case.parse(draft.id), inputs)
    except (InvalidConfiguration, IndexError):
        return None


def _plainer_memory(problem: Problem) -> Iterator[Problem | None]:
    pads = problem.case.memory_pad
    if problem.case.in_place is not None:
        yield varied(problem, in_place=None)
    if pads:
        yield varied(problem, memory_pad=())
    for index, pad in enumerate(pads):
        for smaller in (NO_PAD, *_smaller(pad)) if any(pad) else ():
            yield varied(problem, memory_pad=(*pads[:index], smaller, *pads[index + 1 :]))


def _smaller(value: Any) -> Iterator[Any]:
    if isinstance(value, Pair | Pad):
        least = 1 if isinstance(value, Pair) else 0
        yield type(value)(*(min(part, least + 1) for part in value))
        for name, part in value._asdict().items():
            lower = dict.fromkeys(n for n in (least, part // 2, part - 1) if least <= n < part)
            yield from (value._replace(**{name: n}) for n in lower)
    elif isinstance(value, int) and not isinstance(value, bool) and value > 0:
        yield from dict.fromkeys((value // 2, value - 1))


def _plainer_parameters(problem: Problem) -> Iterator[Problem | None]:
    op = problem.case.op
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
                yield varied(problem, op=plainer)


def _capped(problem: Problem) -> Iterator[Problem | None]:
    """All axes at once, since each step may cost a crash or a deadline."""
    longest = max(max(spec.shape, default=0) for spec in problem.case.inputs)
    for cap in (cap for cap in (1, 2, 3, 5, 9, 17) if cap < longest):
        inputs = list(problem.question.inputs)
        for index, tensor in enumerate(inputs):
            for axis in range(len(tensor.shape)):
                inputs[index] = sliced(inputs[index], axis, 0, cap)
        yield varied(problem, inputs)


def _shorter_axes(problem: Problem) -> Iterator[Problem | None]:
    inputs = problem.question.inputs
    for extent, group in _axis_groups(problem):
        cuts = [extent - 1, *(extent >> power for power in range(1, extent.bit_length()))]
        for cut in dict.fromkeys(cuts):
            for start, stop in ((0, extent - cut), (cut, extent)):
                shorter = list(inputs)
                for index, axis in group:
                    shorter[index] = sliced(shorter[index], axis, start, stop)
                yield varied(problem, shorter)


def _axis_groups(problem: Problem) -> list[tuple[int, tuple[tuple[int, int], ...]]]:
    """Axes of one extent that may have to stay equal: aligned from the end, or in two inputs."""
    by_extent: dict[int, list[tuple[int, int]]] = {}
    for index, spec in enumerate(problem.case.inputs):
        for axis in range(-len(spec.shape), 0):
            by_extent.setdefault(spec.shape[axis], []).append((index, axis))
    groups = []
    for extent in sorted((extent for extent in by_extent if extent > 1), reverse=True):
        axes = by_extent[extent]
        aligned = [tuple(a for a in axes if a[1] == axis) for _, axis in axes]
        pairs = [pair for pair in itertools.combinations(axes[:6], 2) if pair[0][0] != pair[1][0]]
        choices = dict.fromkeys([*aligned, *((axis,) for axis in axes), *pairs, tuple(axes)])
        groups += [(extent, group) for group in choices]
    return groups


def _fewer_inputs_and_axes(problem: Problem) -> Iterator[Problem | None]:
    inputs, op = problem.question.inputs, problem.case.op
    if len(inputs) > op.arity[0]:
        for index in reversed(range(len(inputs))):
            yield varied(problem, inputs[:index] + inputs[index + 1 :])
    if any(tensor.channel_axis is not None for tensor in inputs):
        return
    rank = max(len(tensor.shape) for tensor in inputs)
    for axis in range(-rank, 0) if rank > 1 else ():
        if all(tensor.shape[axis] == 1 for tensor in inputs if len(tensor.shape) >= -axis):
            arrays = [t.array.squeeze(axis) if len(t.shape) >= -axis else t.array for t in inputs]
            yield varied(problem, list(map(Tensor.of, arrays, problem.case.inputs)))


def _plainer_quantization(problem: Problem) -> Iterator[Problem | None]:
    specs = (*problem.case.inputs, problem.case.outputs[0])
    eligible = [i for i, s in enumerate(specs) if s.dtype.is_quantized and s.channel_axis is None]
    for field, plain in (("zero_point", 0), ("scale", 1.0), ("zero_point", 1), ("scale", 2.0)):
        odd = [i for i in eligible if getattr(specs[i], field) not in (plain, plain - 1)]
        change: dict[str, Any] = {field: plain}
        for chosen in (odd, *([index] for index in odd)) if odd else ():
            *changed, out = (
                attrs.evolve(spec, **change) if index in chosen else spec
                for index, spec in enumerate(specs)
            )
            arrays = (tensor.array for tensor in problem.question.inputs)
            yield varied(problem, list(map(Tensor.of, arrays, changed)), out)


STEPS: tuple[Step, ...] = (
    _capped,
    _plainer_memory,
    _shorter_axes,
    _plainer_parameters,
    _fewer_inputs_and_axes,
    _plainer_quantization,
)

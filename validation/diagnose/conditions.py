"""What all failing cases have in common that tells them from the passing ones."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import attrs
import numpy as np

from kernelproof.activation import Activation
from kernelproof.case import Case
from kernelproof.errors import UsageError
from kernelproof.notation import format_value
from kernelproof.parameters import Pad, Pair
from kernelproof.validation.session.results import Result

_MOST_CONDITIONS = 4
_LEAST_EXCLUDED = 5
_CHANCE = 1e-4  # low, since some hundred traits are tried
_LANES = (2, 4, 8, 16, 32, 64)
_PADS = (0, 1, 2, 3, 4, 6, 8, 16)
_LENGTHS = (4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)


@attrs.frozen(eq=False)
class Trait:
    """There is one of each, from `_trait`, since thousands of cases share a few hundred."""

    words: str
    of_values: bool = False
    least_rank: int = 0
    """Of the first input, below which the axis that it speaks of is missing."""

    def rules_out(self, traits: Collection["Trait"]) -> bool:
        """A case that lacks an axis is no evidence about that axis's size."""
        return self not in traits and (self.least_rank < 2 or _of_rank(self.least_rank) in traits)


_trait = cache(Trait)


@cache
def _of_rank(rank: int) -> Trait:
    return Trait(f"input 0 has at least {rank} axes")


def meeting(results: Sequence[Result], traits: Sequence[Trait]) -> list[Result]:
    return [result for result in results if all(trait in _traits(result) for trait in traits)]


def triggers(failures: Sequence[Result], passes: Sequence[Result]) -> list[Trait]:
    """Traits that no passing case has, those of the most failures first."""
    harmless = {trait for result in passes for trait in _traits(result)}
    counts = Counter(t for failure in failures for t in _traits(failure) if t not in harmless)
    return [trait for trait, _ in counts.most_common() if not trait.of_values]


def conditions(
    failures: Sequence[Result], passes: Sequence[Result], by_values: bool = True
) -> list[Trait]:
    """Greedily, the traits of every failure that rule out most passes, and not by chance."""
    shared = list(_traits(failures[0]))
    for failure in failures:
        own = _traits(failure)
        # A shrunk case has failed too. Its values are spelled out, so they contradict no generator.
        small = _traits(attrs.evolve(failure, case=failure.shrunk.case)) if failure.shrunk else own
        shared = [t for t in shared if t in own and (t in small or t.of_values)]
    if not by_values:
        shared = [trait for trait in shared if not trait.of_values]
    cases = len({failure.case for failure in failures})
    left = [_traits(result) for result in passes] if shared else []
    if by_values and not any(trait.of_values for trait in shared):
        # Values on which the kernel never fails explain a pass, whatever else the case has.
        failing = {trait for failure in failures for trait in _traits(failure)}
        left = [traits for traits in left if all(t in failing for t in traits if t.of_values)]
    chosen: list[Trait] = []
    while shared and len(chosen) < _MOST_CONDITIONS:
        best = max(shared, key=lambda trait: sum(map(trait.rules_out, left)))
        with_it = [traits for traits in left if not best.rules_out(traits)]
        share = (len(with_it) + len(failures)) / (len(left) + len(failures))
        if (
            len(left) - len(with_it) < max(_LEAST_EXCLUDED, len(left) / 10)
            or share**cases > _CHANCE
        ):
            break
        chosen.append(best)
        left = with_it
    return chosen


def _traits(result: Result) -> dict[Trait, None]:
    return _traits_on(result.case, result.backend, result.variant)


@lru_cache(maxsize=5_000)
def _traits_on(case_id: str, backend: str, variant: str) -> dict[Trait, None]:
    where = [f"on {backend}", *[f"the variant is {variant}"] * bool(variant)]
    return dict.fromkeys([*_traits_of_id(case_id), *map(_trait, where)])


@lru_cache(maxsize=20_000)
def _traits_of_id(case_id: str) -> tuple[Trait, ...]:
    """In order of preference among traits that rule out equally many passes."""
    try:
        case = Case.parse(case_id)
    except UsageError:  # a stored result of an op that is not defined here
        return ()
    flags = _of_memory(case) | _of_quantization(case) | case.op.case_traits(*case.inputs)
    named = (trait for trait, holds in flags.items() if holds)
    family = (
        "quantized" if case.dtype.is_quantized else "float" if case.dtype.is_float else "integer"
    )
    types = f"the type is {case.dtype}", f"the type is {family}"
    written = [f"the output is {case.outputs[0].dtype}"] * (case.outputs[0].dtype != case.dtype)
    values = [] if case.data else [_trait(f"the values are '{case.values}'", of_values=True)]
    return (
        *map(_trait, (*_of_parameters(case.op), *named)),
        *_of_sizes(case),
        *map(_trait, (*_of_pads(case.op), *types, *written)),
        *map(_of_rank, range(2, len(case.inputs[0].shape) + 1)),
        *values,
    )


def _of_pads(op: Any) -> Iterator[str]:
    for name, value in op.arguments().items():
        if isinstance(value, Pad):
            for words, sides in (("left or right", value[2:]), ("top or bottom", value[:2])):
                passed = (n for n in _PADS if max(sides) > n)
                yield from (f"the {words} {name} is more than {n}" for n in passed)


def _of_parameters(op: Any) -> Iterator[str]:
    for name, parameter in op.parameters().items():
        value = getattr(op, name)
        if isinstance(value, Pair | Pad) and value[: len(value) // 2] != value[len(value) // 2 :]:
            yield f"{name} differs between height and width"
        if isinstance(value, Pad) and value[::2] != value[1::2]:
            yield f"{name} is asymmetric"
        plain = parameter.default is attrs.NOTHING or isinstance(value, bool | str)
        if not plain and value != op.default(name):
            default = op.default(name)
            usual = default[0] if isinstance(default, tuple) else default
            yield f"{name} is not {format_value(usual)}"
        yield f"{name} is {value.name if isinstance(value, Activation) else format_value(value)}"


def _of_memory(case: Case) -> dict[str, bool]:
    broadcasts = case.broadcasts
    smaller = [broadcasts and spec.size < case.outputs[0].size for spec in case.inputs]
    return {
        "a tensor is empty": any(spec.size == 0 for spec in case.tensors),
        "an input has rank 0": any(not spec.shape for spec in case.inputs),
        "a tensor is strided": bool(case.view_kinds),
        **dict.fromkeys(case.view_traits(), True),
        "working in place": case.in_place is not None,
        f"working in place on input {case.in_place}": case.in_place is not None,
        "broadcasting": broadcasts,
        **{f"input {index} is broadcast": is_small for index, is_small in enumerate(smaller)},
    }


def _of_quantization(case: Case) -> dict[str, bool]:
    first, output = case.inputs[0], case.outputs[0]
    return {
        "zero_point is not 0": any(np.any(spec.zero_point) for spec in case.inputs),
        "out_zero_point is not 0": bool(np.any(output.zero_point)),
        "there is a scale for each channel": any(s.channel_axis is not None for s in case.tensors),
        "input 0 has a scale for each channel": first.channel_axis is not None,
        "the inputs differ in scale or zero point": len({s.quantization for s in case.inputs}) > 1,
        "the output's scale or zero point differs from the first input's": (
            first.quantization != output.quantization
        ),
        "the output's scale or zero point differs from an input's": any(
            spec.quantization != output.quantization for spec in case.inputs
        ),
    }


def _of_sizes(case: Case) -> Iterator[Trait]:
    output, axes = case.outputs[0], _axes(case)
    width = (output.shape or (1,))[-1]
    yield from _holding(
        {
            "a tensor has more than 2^31 elements": any(s.size > 2**31 for s in case.tensors),
            "an axis is longer than 65,535": any(n > 65535 for s in case.tensors for n in s.shape),
            "a tensor has more than 65,535 elements": any(s.size > 65535 for s in case.tensors),
            **{f"the output's last axis is shorter than {n}": width < n for n in _LANES},
        }
    )
    for axis in (*axes, _Axis("the output's last axis", width)):
        yield from _of_axis(axis)
    for first, second in itertools.combinations(axes, 2):
        equal = {f"{first.name} equals {second.name}": first.extent == second.extent}
        yield from _holding(equal, max(first.least_rank, second.least_rank))
    yield from _holding(
        {f"the output's size is no multiple of {n}": output.size % n > 0 for n in _LANES}
    )


class _Axis(NamedTuple):
    name: str
    extent: int
    least_rank: int = 0


@lru_cache(maxsize=5_000)
def _of_axis(axis: _Axis) -> list[Trait]:
    name, extent, least_rank = axis
    flags = {f"{name} is 1": extent == 1, f"{name} is more than 1": extent > 1}
    for lanes in (*_LANES, 128, 256):
        flags[f"{name} is a multiple of {lanes}"] = extent % lanes == 0
        flags[f"{name} is no multiple of {lanes}"] = extent % lanes > 0
    for length in _LENGTHS:
        flags[f"{name} is less than {length}"] = extent < length
        flags[f"{name} is more than {length}"] = extent > length
        flags[f"{name} is at least {length}"] = extent >= length
    return _holding(flags, least_rank)


def _holding(flags: dict[str, bool], least_rank: int = 0) -> list[Trait]:
    return [_trait(words, least_rank=least_rank) for words, holds in flags.items() if holds]


def _axes(case: Case) -> list[_Axis]:
    """By the name of each axis that has one, and by its place for the first input's others."""
    sizes = case.axes.sizes if case.axes else {}
    named = {axis: extent for axis, extent in sizes.items() if axis.isidentifier()}
    shape = case.inputs[0].shape
    unnamed = (
        i for i in range(-len(shape), 0) if not case.axes or case.axes.names[0][i] not in named
    )
    return [
        *itertools.starmap(_Axis, named.items()),
        *(_Axis(f"axis {place} of input 0", shape[place], -place) for place in unnamed),
    ]

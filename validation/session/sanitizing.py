"""`--sanitize`: which of a kernel's cases run again under the checkers of its device."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kernelproof.case import Case
from kernelproof.device_impl.backends import sanitizers_of
from kernelproof.device_impl.declaration import Kernel

_CASES = 16
_TILES = (16, 32, 64, 128, 256, 512, 1024)
_ELEMENTS = 30_000  # a checker slows a kernel down a hundredfold and more


def sanitized(checks: Iterable[tuple[Kernel, str, Case]]) -> Iterator[tuple[Kernel, str, Case]]:
    """The checks to add to these, one checker after the other."""
    planned: dict[tuple[Kernel, str], list[Case]] = defaultdict(list)
    for kernel, target, case in checks:
        planned[kernel, target].append(case)
    done = set(planned)
    for (kernel, target), cases in planned.items():
        checkers = [checker for checker in sanitizers_of(target) if (kernel, checker) not in done]
        done |= {(kernel, checker) for checker in checkers}
        sample = _sample(cases) if checkers else []
        yield from ((kernel, checker, case) for checker in checkers for case in sample)


def _sample(cases: Sequence[Case]) -> list[Case]:
    """Each is the smallest of those that add the most traits. They run from small to large."""
    by_size = sorted(cases, key=lambda case: case.size)
    most = max(_ELEMENTS, by_size[len(by_size) // 3].size)  # a kernel may take only large ones
    left = {case: set(_traits(case)) for case in by_size if case.size <= most}
    chosen: list[Case] = []
    while left and len(chosen) < _CASES:
        chosen.append(max(left, key=lambda case: len(left[case])))
        met = left.pop(chosen[-1])
        left = {case: traits - met for case, traits in left.items()}
    return sorted(chosen, key=lambda case: case.size)


def _traits(case: Case) -> Iterator[object]:
    """What may send a kernel down another path, or round a loop once more."""
    yield from (case.dtype, case.in_place, *case.view_kinds)
    yield from ((name, repr(value)) for name, value in case.op.arguments().items())
    for index, spec in enumerate(case.inputs):
        for axis, extent in enumerate(reversed(spec.shape)):
            yield index, axis, extent.bit_length()
            yield from ((index, axis, "over", tile) for tile in _TILES if extent > tile)
            yield index, axis, "odd" if extent % 2 else "whole" if extent % 32 == 0 else "even"

"""Finds a large case for a kernel that takes no standard row."""

import math
from typing import Any

from kernelproof.case import DEFAULT_VALUES, Case
from kernelproof.constraints import Constraints
from kernelproof.errors import InvalidConfiguration
from kernelproof.fixtures.generating import nearest_case
from kernelproof.validation.bench.rows import bytes_moved, operations, usual_cases
from kernelproof.validation.check.defining import axes_of, definition_of
from kernelproof.validation.session.catalogue import fitted_cases

_INNERMOST_EXTENT = 64  # below this a loop's start and tail would be timed, not its body
_MOST_OPERATIONS = 2 * 1024**3  # those of the standard matmul
_MOST_ESTIMATE_COST = 100_000_000  # a minute or two on a CPU, for a function that `matches`
_SEEDS = 8


def large_case(constraints: Constraints, least_bytes: int) -> Case | None:
    """A standard row changed to fit, or else one of the kernel's own cases; then enlarged."""
    adapted = _adapted_row(constraints)
    best = adapted and _enlarged(adapted, constraints, least_bytes)
    if best and _shortfall(best, least_bytes) <= 1:
        return best
    for seed in _own_cases(constraints)[:_SEEDS]:
        case = _enlarged(_widened(seed, constraints), constraints, least_bytes)
        if _shortfall(case, least_bytes) <= 1:
            return case
        best = max(best or case, case, key=bytes_moved)
    return best


def _adapted_row(constraints: Constraints) -> Case | None:
    """The standard or typical row that needs the fewest changes of type and parameters."""

    def changes(case: Case) -> int:
        pinned = sum(getattr(case.op, name) not in v for name, v in constraints.pinned.items())
        return pinned + (case.dtype not in (constraints.dtypes or [case.dtype]))

    own = sorted(usual_cases(constraints.op.name), key=changes)
    fitted = (nearest_case(definition_of(constraints.op).cases, constraints, case) for case in own)
    return next(filter(None, fitted), None)


def _own_cases(constraints: Constraints) -> list[Case]:
    """The plainest first: dense, of the first declared type, with default parameters, large."""

    def plainness(case: Case) -> tuple[Any, ...]:
        first_type = constraints.dtypes[:1] in ((), (case.dtype,))
        several_axes = 2 <= len(case.inputs[0].shape) <= 4
        op = case.op
        defaults = sum(getattr(op, name) == op.default(name) for name in op.parameters())
        return first_type, case.values == DEFAULT_VALUES, several_axes, defaults, case.size

    cases = fitted_cases(constraints, "precommit")
    dense = [c for c in cases if not (c.memory_pad or c.data or c.in_place is not None)]
    return sorted((c for c in dense if all(t.size for t in c.tensors)), key=plainness)[::-1]


def _shortfall(case: Case, least_bytes: int) -> float:
    """By what factor the case is too small."""
    work = operations(case)
    by_memory = least_bytes / bytes_moved(case)
    return min(by_memory, _MOST_OPERATIONS / work) if work else by_memory


def _widened(case: Case, constraints: Constraints) -> Case:
    axes = axes_of(case)
    innermost = [axis for axis in axes.names[0][-1:] if axis in axes.free]
    factor = math.ceil(_INNERMOST_EXTENT / axes.sizes[innermost[0]]) if innermost else 1
    return (factor > 1 and _stretched(case, innermost[0], factor, constraints)) or case


def _enlarged(case: Case, constraints: Constraints, least_bytes: int) -> Case:
    """Stretch the outermost axes that allow it. Whole factors keep multiples what they are."""
    for axis in axes_of(case).free:
        start, factor = case, 1
        while (shortfall := _shortfall(case, least_bytes)) > 1:
            wanted = math.ceil(factor * shortfall)
            while wanted > factor and not (larger := _stretched(start, axis, wanted, constraints)):
                wanted //= 2
            if wanted <= factor or not larger:
                break
            case, factor = larger, wanted
    return case


def _stretched(case: Case, axis: str, factor: int, constraints: Constraints) -> Case | None:
    axes = axes_of(case)
    try:
        larger = case.varied(axes.shapes(case.op, {axis: axes.sizes[axis] * factor}))
    except InvalidConfiguration:
        return None
    if larger.size == case.size or larger.op.estimate_cost(*larger.inputs) > _MOST_ESTIMATE_COST:
        return None
    return None if constraints.refusal(larger) else larger

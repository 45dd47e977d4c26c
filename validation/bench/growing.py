"""Finds a large case for a kernel that takes no standard row."""

import math
from collections.abc import Iterator
from typing import Any

from kernelproof.case import DEFAULT_VALUES, Case
from kernelproof.constraints import Constraints
from kernelproof.errors import InvalidConfiguration
from kernelproof.notation import format_value
from kernelproof.tensors import Shape
from kernelproof.validation.bench.rows import bytes_moved, operations, reshaped, standard_rows
from kernelproof.validation.session.catalogue import fitted_cases

_INNERMOST_EXTENT = 64  # below this a loop's start and tail would be timed, not its body
_MOST_OPERATIONS = 2 * 1024**3  # those of the standard matmul
_SEEDS = 8
# Layers as networks have them, for the ops that have no standard row.
_TYPICAL = (
    "conv2d shape=1x64x56x56+64x64x3x3 pad=1",
    "conv2d shape=1x56x56x64+64x3x3x64 pad=1 layout=NHWC",
    "softmax shape=1x1024",
)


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
    fitting = []
    usual = [*(row.case for row in standard_rows(0)), *map(Case.parse, _TYPICAL)]
    for case in (case for case in usual if case.op.name == constraints.op.name):
        changes: dict[str, Any] = {
            name: format_value(values[0])
            for name, values in constraints.pinned.items()
            if getattr(case.op, name) not in values
        }
        fields: dict[str, Any] = case.fields()
        if constraints.dtypes and case.dtype not in constraints.dtypes:
            changes["dtype"] = constraints.dtypes[0]
        if "dtype" in changes or constraints.same_quantization:
            fields = {n: v for n, v in fields.items() if not n.endswith(("scale", "zero_point"))}
        if "kernel" in changes:
            fields.pop("pad", None)
        try:
            changed = Case.from_fields(fields | changes)
        except InvalidConfiguration:
            continue
        if "layout" not in changes and not constraints.objection(changed):
            fitting.append((len(changes), changed))
    return min(fitting, key=lambda pair: pair[0])[1] if fitting else None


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
    shape = case.inputs[0].shape
    factor = math.ceil(_INNERMOST_EXTENT / shape[-1]) if shape else 1
    return (factor > 1 and _stretched(case, len(shape) - 1, factor, constraints)) or case


def _enlarged(case: Case, constraints: Constraints, least_bytes: int) -> Case:
    """Stretch the outermost axes that allow it. Whole factors keep `multiple_of` true."""
    for axis in range(len(case.inputs[0].shape)):
        start, factor = case, 1
        while (shortfall := _shortfall(case, least_bytes)) > 1:
            wanted = math.ceil(factor * shortfall)
            while wanted > factor and not (larger := _stretched(start, axis, wanted, constraints)):
                wanted //= 2
            if wanted <= factor or not larger:
                break
            case, factor = larger, wanted
    return case


def _stretched(case: Case, axis: int, factor: int, constraints: Constraints) -> Case | None:
    for shapes in _followers([spec.shape for spec in case.inputs], axis, factor):
        try:
            larger = reshaped(case, shapes)
        except InvalidConfiguration:
            continue
        if not constraints.objection(larger):
            return larger
    return None


def _followers(shapes: list[Shape], axis: int, factor: int) -> Iterator[list[Shape]]:
    """Ways for the other inputs to follow the first: as in broadcasting, not at all, anywhere."""
    first, *others = shapes
    extent, from_end = first[axis], axis - len(first)
    for places in ([from_end], [], range(-max(map(len, shapes)), 0)):
        yield [
            (*first[:axis], extent * factor, *first[axis + 1 :]),
            *(
                tuple(
                    n * factor if n == extent and i in places else n
                    for i, n in enumerate(s, -len(s))
                )
                for s in others
            ),
        ]

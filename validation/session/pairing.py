"""Which cases a kernel meets: those generated for it, and those of a list that it takes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.declaration import Kernel
from kernelproof.errors import UsageError
from kernelproof.validation.session.catalogue import (
    fitted_cases,
)
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.selection import targets_of


def generated_for(kernel: Kernel, tier: str) -> list[Case]:
    constraints = kernel.constraints
    cases = fitted_cases(constraints, tier)
    if not cases and tier != "huge":
        unfiltered = constraints.where and fitted_cases(
            attrs.evolve(constraints, where=None), "smoke"
        )
        cause = (
            "its `where` admits no case"
            if unfiltered
            else "`when` and `dtypes` admit no valid case"
        )
        raise UsageError(f"kernel {kernel.name}: {cause} of {constraints.op.name}")
    return cases


def offered_to(
    kernels: Sequence[Kernel], cases: Sequence[Case], options: Options
) -> Iterator[tuple[Kernel | None, str, Case, bool]]:
    """Each case goes to the kernels that take it, and is unsupported where there is none.

    Gives the first fields of each `Check`.
    """
    by_target: dict[str, dict[str, list[Kernel]]] = defaultdict(lambda: defaultdict(list))
    for kernel in kernels:
        for target in targets_of(kernel, options):
            by_target[target][kernel.constraints.op.name].append(kernel)
    for case in cases:
        offered = {target: by_op[case.op.name] for target, by_op in by_target.items()}
        distinct = {kernel for candidates in offered.values() for kernel in candidates}
        own = {kernel: kernel.constraints.narrowed(case) for kernel in distinct}
        takers = {kernel for kernel in distinct if not kernel.constraints.refusal(own[kernel])}
        for target, candidates in offered.items():
            taking = [kernel for kernel in candidates if kernel in takers]
            yield from ((kernel, target, own[kernel], False) for kernel in taking)
            if not takers and (candidates or not distinct):
                yield next(iter(candidates), None), target, case, True

"""The checks that a campaign runs on each mutant."""

from collections.abc import Sequence
from pathlib import Path

from kernelproof.device_impl.backends import as_target, backend_of, beyond_processor, part_of
from kernelproof.device_impl.declaration import Kernel
from kernelproof.errors import UsageError
from kernelproof.validation.session.known_failures import read_known_failures
from kernelproof.validation.session.options import Options, listed
from kernelproof.validation.session.plan import Check, checks_of
from kernelproof.validation.session.selection import selected_kernels, targets_of


def selected_checks(options: Options) -> list[Check]:
    """The checks on the named devices, or else on one device for each kernel and backend."""
    named = {as_target(backend) for backend in listed(options.backend)}
    if others := {backend_of(target) for target in named if not part_of(target, "mutation")}:
        raise UsageError(f"only OpenCL and C source is mutated, not that of {min(others)}")
    declared = selected_kernels(options)
    kernels = [k for k in declared if any(part_of(t, "mutation") for t in k.targets)]
    if not kernels:
        raise UsageError("only OpenCL and C source is mutated, and no kernel here is of either")
    chosen = {kernel: _targets(kernel, options, named) for kernel in kernels}
    known = read_known_failures(Path(options.known_failures)) if options.known_failures else []
    return [
        check
        for check in checks_of(kernels, options)
        if check.kernel
        and check.target in chosen[check.kernel]
        and not any(entry.covers(check.kernel.name, check.target, check.case) for entry in known)
    ]


def _targets(kernel: Kernel, options: Options, named: set[str]) -> Sequence[str]:
    targets = targets_of(kernel, options)
    chosen = []
    for backend in dict.fromkeys(backend_of(t) for t in targets if part_of(t, "mutation")):
        own = [target for target in targets if backend_of(target) == backend]
        chosen += [target for target in own if target in named] or [min(own, key=_unsuitability)]
    return chosen


def _unsuitability(target: str) -> tuple[bool, int]:
    preferred = [*part_of(target, "mutation").PREFERRED, target]
    return target in beyond_processor(), preferred.index(target)

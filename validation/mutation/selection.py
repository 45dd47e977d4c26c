"""The checks that a campaign runs on each mutant."""

from collections.abc import Sequence
from pathlib import Path

from kernelproof.device_impl.backends import as_target, backend_of
from kernelproof.device_impl.backends.simd.levels import select_level
from kernelproof.device_impl.declaration import Kernel
from kernelproof.errors import Unavailable, UsageError
from kernelproof.validation.session.known_failures import read_known_failures
from kernelproof.validation.session.options import Options, listed
from kernelproof.validation.session.plan import Check, checks_of
from kernelproof.validation.session.selection import selected_kernels, targets_of

_BACKENDS = ("opencl", "simd")
_WIDEST_FIRST = ("simd", "simd:avx512", "simd:avx2", "simd:neon")


def selected_checks(options: Options) -> list[Check]:
    """Those of the devices that are named, or else of one device for each kernel and backend."""
    named = {as_target(backend) for backend in listed(options.backend)}
    if others := {backend_of(target) for target in named} - {*_BACKENDS}:
        raise UsageError(f"only OpenCL and C source is mutated, not that of {min(others)}")
    declared = selected_kernels(options)
    kernels = [k for k in declared if any(backend_of(t) in _BACKENDS for t in k.targets)]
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
    chosen = [target for target in targets if target in named]
    opencl = [target for target in targets if backend_of(target) == "opencl"]
    simd = sorted((t for t in _WIDEST_FIRST if t in targets), key=_is_missing)
    for candidates in (opencl, simd):
        if not {*candidates} & {*chosen}:
            chosen += candidates[:1]
    return chosen


def _is_missing(target: str) -> bool:
    try:
        select_level(target.partition(":")[2])
    except Unavailable:
        return True
    return False

"""The share of a tier that built-in kernels meet on scalable devices.

They are built anew for each type and vector length, and mostly run emulated. So the default tier
takes a sample, and at night the lengths of a device share the cases between them.
"""

import zlib
from collections.abc import Sequence

from kernelproof.case import Case
from kernelproof.device_impl.backends import as_target, backend_of
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.lengths import at_each_length, scalable_target
from kernelproof.device_impl.runtime.loading import is_built_in
from kernelproof.validation.session.options import Options, listed

_CASES = 16
_MOST_ELEMENTS = 20_000


def is_sampled(kernel: Kernel, target: str, options: Options) -> bool:
    """A length that is named, as in `--backend simd:sve256`, meets the whole tier."""
    return (
        bool(scalable_target(target) and is_built_in(kernel))
        and options.tier in ("smoke", "precommit")
        and target not in map(as_target, listed(options.backend))
    )


def _lengths_that_share(kernel: Kernel, target: str, options: Options) -> Sequence[str]:
    """A device or a length that is named, as in `--backend simd:sve`, meets every nightly case."""
    device = scalable_target(target)
    if not (device and options.tier == "nightly" and is_built_in(kernel)):
        return [target]
    is_named = {device, target} & {*map(as_target, listed(options.backend))}
    return [target] if is_named else at_each_length(device)


def is_left_to_another_length(kernel: Kernel, target: str, case: Case, options: Options) -> bool:
    lengths = _lengths_that_share(kernel, target, options)
    if len(lengths) == 1:
        return False
    # On short rows, an emulator's time grows with the length, to a minute for a large case.
    turn = zlib.crc32(case.id.encode()) if case.size <= _MOST_ELEMENTS else 0
    return target != lengths[turn % len(lengths)]


def is_explored(kernel: Kernel, target: str, options: Options) -> bool:
    """Exploring takes minutes on an emulator, and least at the shortest length."""
    return target == _lengths_that_share(kernel, target, options)[0]


def sample(kernel: Kernel, cases: Sequence[Case], options: Options) -> list[tuple[str, Case]]:
    """One type at each length of a device that is named, and by default at one of its lengths."""
    asked = [as_target(backend) for backend in listed(options.backend)]
    small = [case for case in cases if case.size <= _MOST_ELEMENTS]
    dtypes = [dtype for dtype in kernel.constraints.dtypes if any(c.dtype is dtype for c in small)]
    chosen = []
    for device in kernel.targets if dtypes else ():
        # The types and the lengths take turns, from a start that differs between kernels.
        start, lengths = zlib.crc32(f"{kernel.name} {device}".encode()), at_each_length(device)
        by_default = options.tier == Options.tier and (not asked or backend_of(device) in asked)
        for turn in range(len(lengths) if device in asked else by_default):
            target = lengths[(start + turn) % len(lengths)]
            dtype = dtypes[(start // len(lengths) + turn) % len(dtypes)]
            if is_sampled(kernel, target, options):
                own = [case for case in small if case.dtype is dtype]
                chosen += [(target, case) for case in own[:: len(own) // _CASES + 1]]
    return chosen

"""Which kernel meets which case on which device. A plan never depends on the devices present."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import attrs

from kernelproof.cases import Case
from kernelproof.device_impl.backends import as_target, backend_of
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.loading import built_in_kernels, is_built_in, kernels_of, load_module
from kernelproof.errors import UsageError, unknown
from kernelproof.ops.base import op_class
from kernelproof.outcomes import Outcome
from kernelproof.validation.catalogue import fitted_cases, shared_cases
from kernelproof.validation.options import TIERS, Options, listed
from kernelproof.validation.results import Result
from kernelproof.validation.runner import Runner

_OPTIONAL_FAILURES = (Outcome.UNSUPPORTED, Outcome.UNAVAILABLE)


@attrs.frozen
class Check:
    """One item of a plan. There is no kernel where the backend has none for the case's op."""

    kernel: Kernel | None
    target: str
    case: Case

    @property
    def name(self) -> str:
        return f"{self.kernel.name if self.kernel else 'none'}[{self.target} {self.case.id}]"

    def run(self, runner: Runner) -> list[Result]:
        return [runner.result(self.kernel, self.target, self.case)]


def validate(options: Options) -> None:
    """Refuse values that are wrong whatever the kernels are."""
    if options.tier not in TIERS:
        raise UsageError(unknown("tier", options.tier, TIERS))
    for outcome in listed(options.fail_on):
        if outcome not in _OPTIONAL_FAILURES:
            raise UsageError(unknown("outcome to fail on", outcome, _OPTIONAL_FAILURES))
    for name, seconds in (("timeout", options.timeout), ("fuzz", options.fuzz)):
        if seconds is not None and not (seconds > 0 and math.isfinite(seconds)):
            raise UsageError(f"{name} must be a positive number of seconds, not {seconds}")
    for backend in listed(options.backend):
        as_target(backend)


def declared_kernels(files: Sequence[str]) -> list[Kernel]:
    """The kernels of these files, or with none the built-in ones."""
    kernels = [kernel for file in files for kernel in kernels_of(load_module(Path(file)))]
    if files and not kernels:
        raise UsageError(f"no kernel is declared in {', '.join(files)}; see `kernelproof new`")
    return list(dict.fromkeys(kernels)) or built_in_kernels()


def require_distinct_names(kernels: Sequence[Kernel]) -> None:
    by_name: dict[str, Kernel] = {}
    for kernel in kernels:
        if (first := by_name.setdefault(kernel.name, kernel)) is not kernel:
            places = " and ".join(dict.fromkeys(str(k.file) for k in (first, kernel) if k.file))
            raise UsageError(f"two kernels are named {kernel.name} ({places}); give one a name=")


def targets_of(kernel: Kernel, options: Options) -> list[str]:
    """A backend's name selects its declared devices, and a named device replaces them."""
    if not options.backend:
        return list(kernel.targets)
    targets = []
    for asked in map(as_target, listed(options.backend)):
        declared = [t for t in kernel.targets if backend_of(t) == backend_of(asked)]
        if asked == backend_of(asked):
            targets += declared
        elif asked in declared or backend_of(asked) in declared:
            targets.append(asked)
    return list(dict.fromkeys(targets))


def selected_kernels(kernels: Sequence[Kernel], options: Options) -> list[Kernel]:
    ops = [op_class(name).name for name in listed(options.op)]
    patterns = listed(options.kernel)
    return [
        kernel
        for kernel in kernels
        if (not ops or kernel.constraints.op.name in ops)
        and (not patterns or any(fnmatchcase(kernel.name, pattern) for pattern in patterns))
        and targets_of(kernel, options)
    ]


def plan(
    kernels: Sequence[Kernel], options: Options, cases: Sequence[Case] | None = None
) -> list[Check]:
    """Given `cases` replace those of the tier."""
    validate(options)
    require_distinct_names(kernels)
    kernels = selected_kernels(kernels, options)
    if cases is not None:
        return list(_offered(cases, kernels, options))
    built_in = [kernel for kernel in kernels if is_built_in(kernel)]
    ops = dict.fromkeys(kernel.constraints.op.name for kernel in built_in)
    shared = [case for op in ops for case in shared_cases(op, options.tier)]
    own = [check for k in kernels if not is_built_in(k) for check in _fitted(k, options)]
    return [*_offered(shared, built_in, options), *own]


def _fitted(kernel: Kernel, options: Options) -> Iterator[Check]:
    constraints = kernel.constraints
    cases = fitted_cases(constraints, options.tier)
    if not cases and options.tier != "huge":
        unfiltered = constraints.where and fitted_cases(
            attrs.evolve(constraints, where=None), "smoke"
        )
        cause = (
            "its `where` admits no case"
            if unfiltered
            else "`when` and `dtypes` admit no valid case"
        )
        raise UsageError(f"kernel {kernel.name}: {cause} of {constraints.op.name}")
    targets = targets_of(kernel, options)
    return (Check(kernel, target, case) for case in cases for target in targets)


def _offered(cases: Sequence[Case], kernels: Sequence[Kernel], options: Options) -> Iterator[Check]:
    """Each case goes to the kernels that take it; a device with none gets one unsupported check."""
    by_target: dict[str, dict[str, list[Kernel]]] = defaultdict(lambda: defaultdict(list))
    for kernel in kernels:
        for target in targets_of(kernel, options):
            by_target[target][kernel.constraints.op.name].append(kernel)
    for case in cases:
        for target, by_op in by_target.items():
            offered = by_op[case.op.name]
            takers = [k for k in offered if len(offered) == 1 or not k.constraints.objection(case)]
            for kernel_or_none in takers or offered[:1] or [None]:
                yield Check(kernel_or_none, target, case)

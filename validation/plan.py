"""Which kernel meets which case on which device. A plan never depends on the devices present."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

import attrs

from kernelproof.cases import Case
from kernelproof.device_impl.backends import as_target, backend_of
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.loading import built_in_kernels, is_built_in, kernels_of, load_module
from kernelproof.errors import UsageError, unknown
from kernelproof.fixtures.files.saving import require_savable
from kernelproof.fixtures.registry import load_installed_packages, registered
from kernelproof.fixtures.values import generator_files
from kernelproof.ops.base import op_class
from kernelproof.outcomes import Outcome
from kernelproof.validation.catalogue import (
    added_cases,
    filed_notices,
    fitted_cases,
    given_cases,
    named_cases,
    shared_cases,
)
from kernelproof.validation.fuzzing import Search
from kernelproof.validation.options import TIERS, Options, listed
from kernelproof.validation.results import Result
from kernelproof.validation.runner import Runner
from kernelproof.validation.saving import save_path

_OPTIONAL_FAILURES = (Outcome.UNSUPPORTED, Outcome.UNAVAILABLE)


@attrs.frozen
class Check:
    """One item of a plan. There is no kernel where the backend has none for the case's op."""

    kernel: Kernel | None
    target: str
    case: Case
    for_want_of_any: bool = False
    """The check only reports that no kernel of the plan takes the case."""

    @property
    def name(self) -> str:
        return f"{self.kernel.name if self.kernel else 'none'}[{self.target} {self.case.id}]"

    def run(self, runner: Runner) -> list[Result]:
        return [runner.result(self.kernel, self.target, self.case)]


Item = TypeVar("Item", bound=Check | Search)


class Plan(list[Item]):
    """Items to run, and what the user should be told, once, about the datasets behind them."""

    def __init__(self, items: Iterable[Item], notices: list[str]) -> None:
        super().__init__(items)
        self.notices = notices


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
    for name in ("max_case_bytes", "max_cases"):
        if getattr(options, name) < 1:
            raise UsageError(f"--{name.replace('_', '-')} must be at least 1")
    if options.fuzz and options.dataset:
        raise UsageError("a random search draws its own cases; give either --dataset or --fuzz")
    if path := save_path(options):
        require_savable(path)


def declared_kernels(files: Sequence[str]) -> list[Kernel]:
    """The kernels of these files, or the built-in ones if the files bring only data."""
    load_installed_packages()
    kernels = [kernel for file in files for kernel in kernels_of(load_module(Path(file)))]
    with_data = {*(dataset.file for dataset in registered.values()), *generator_files().values()}
    if not kernels and {Path(f).resolve() for f in files} - {Path(f).resolve() for f in with_data}:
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
    kernels: Sequence[Kernel], options: Options, cases: Iterable[Any] | None = None
) -> Plan[Check] | Plan[Search]:
    """The checks, or with `fuzz` one search for each kernel and device."""
    if not options.fuzz:
        return checks_of(kernels, options, cases)
    if cases is not None:
        raise UsageError("a random search draws its own cases; give either cases or fuzz")
    kernels = _prepared(kernels, options)
    for kernel in kernels:
        if not is_built_in(kernel):
            _fitted(kernel, "smoke")
    pairs = [(kernel, target) for kernel in kernels for target in targets_of(kernel, options)]
    return Plan((Search(kernel, target, len(pairs)) for kernel, target in pairs), [])


def checks_of(
    kernels: Sequence[Kernel], options: Options, cases: Iterable[Any] | None = None
) -> Plan[Check]:
    """Given `cases`, as ids, rows or `Case` objects, replace the tier's, as `dataset` does."""
    if options.fuzz:
        raise UsageError("a random search has no list of cases; leave --fuzz out")
    kernels = _prepared(kernels, options)
    if cases is not None or options.dataset:
        own = named_cases(options) if cases is None else given_cases(cases, options)
        return Plan(_offered(of_selected_ops(own.cases, options), kernels, options), own.notices)
    added = added_cases(options)
    built_in = [kernel for kernel in kernels if is_built_in(kernel)]
    ops = dict.fromkeys(kernel.constraints.op.name for kernel in built_in)
    shared = [case for op in ops for case in shared_cases(op, options.tier)]
    checks = list(_offered(shared, built_in, options))
    for kernel in kernels:
        if not is_built_in(kernel):
            targets = targets_of(kernel, options)
            checks += [Check(kernel, t, c) for c in _fitted(kernel, options.tier) for t in targets]
    if added.cases:
        extra = _offered(of_selected_ops(added.cases, options), kernels, options)
        checks = list(dict.fromkeys([*checks, *extra]))
    return Plan(checks, filed_notices(options.tier) + added.notices)


def joined(items: Sequence[Check | Search]) -> Iterator[Check | Search | None]:
    """The items of several plans as one plan would hold them; None for each that it would not."""
    settled = {item.case for item in items if isinstance(item, Check) and not item.for_want_of_any}
    wanting = [item for item in items if isinstance(item, Check) and item.for_want_of_any]
    wanting.sort(key=lambda check: check.kernel is not None)
    telling = {(check.case, check.target): check for check in wanting if check.case not in settled}
    for item in items:
        if isinstance(item, Search):
            yield attrs.evolve(item, searches=len(items))
        else:
            needed = not item.for_want_of_any or telling.get((item.case, item.target)) is item
            yield item if needed else None


def _prepared(kernels: Sequence[Kernel], options: Options) -> list[Kernel]:
    validate(options)
    load_installed_packages()
    require_distinct_names(kernels)
    return selected_kernels(kernels, options)


def of_selected_ops(cases: Sequence[Case], options: Options) -> list[Case]:
    ops = [op_class(name).name for name in listed(options.op)]
    return [case for case in cases if not ops or case.op.name in ops]


def _fitted(kernel: Kernel, tier: str) -> list[Case]:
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


def _offered(cases: Sequence[Case], kernels: Sequence[Kernel], options: Options) -> Iterator[Check]:
    """Each case goes to the kernels that take it, and is unsupported where there is none.

    A device with built-in kernels is meant to take all cases, so each of its gaps shows.
    """
    by_target: dict[str, dict[str, list[Kernel]]] = defaultdict(lambda: defaultdict(list))
    for kernel in kernels:
        for target in targets_of(kernel, options):
            by_target[target][kernel.constraints.op.name].append(kernel)
    complete = {t for k in kernels if is_built_in(k) for t in targets_of(k, options)}
    for case in cases:
        offered = {target: by_op[case.op.name] for target, by_op in by_target.items()}
        distinct = {kernel for candidates in offered.values() for kernel in candidates}
        takers = {kernel for kernel in distinct if not kernel.constraints.objection(case)}
        for target, candidates in offered.items():
            taking = [kernel for kernel in candidates if kernel in takers]
            yield from (Check(kernel, target, case) for kernel in taking)
            if not taking and (target in complete or (not takers and (candidates or not distinct))):
                yield Check(next(iter(candidates), None), target, case, target not in complete)

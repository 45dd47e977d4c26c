"""Which kernel meets which case on which device. A plan never depends on the devices present."""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from typing import Any, TypeAlias, TypeVar

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.backends import sanitizers_of
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.loading import is_built_in
from kernelproof.device_impl.runtime.processes import xdist_workers
from kernelproof.errors import UsageError
from kernelproof.outcomes import Outcome
from kernelproof.validation.builds.schedule import Batch
from kernelproof.validation.report.wording import counted
from kernelproof.validation.session.budget import Turn
from kernelproof.validation.session.catalogue import (
    added_cases,
    filed_notices,
    given_cases,
    named_cases,
)
from kernelproof.validation.session.exploring import BUDGETS, Exploration
from kernelproof.validation.session.fuzzing import Search
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.ordering import in_running_order
from kernelproof.validation.session.pairing import generated_for, offered_to
from kernelproof.validation.session.results import Result
from kernelproof.validation.session.runner import Runner
from kernelproof.validation.session.sampling import (
    is_explored,
    is_left_to_another_length,
    is_sampled,
    sample,
)
from kernelproof.validation.session.sanitizing import sanitized
from kernelproof.validation.session.selection import of_selected_ops, selected_from, targets_of

_FEW_CASES = 50  # a fifth of what the generator aims at for any kernel


def check_name(kernel: str, target: str, case_id: str) -> str:
    return f"{kernel or 'none'}[{target} {case_id}]"


@attrs.frozen
class Check:
    """One item of a plan. There is no kernel where the backend has none for the case's op."""

    kernel: Kernel | None
    target: str
    case: Case
    for_want_of_any: bool = False
    """The check only reports that no kernel of the plan takes the case."""
    generated: bool = attrs.field(default=False, eq=False)
    batch: Batch | None = attrs.field(default=None, eq=False, repr=False)

    @property
    def name(self) -> str:
        return check_name(self.kernel.name if self.kernel else "", self.target, self.case.id)

    def run(self, runner: Runner) -> list[Result]:
        return [runner.result(self.kernel, self.target, self.case, self.batch)]


@attrs.frozen
class Untried:
    """Stands in a plan for a kernel that has no case, so that the results name it."""

    kernel: Kernel
    target: str
    reason: str

    @property
    def name(self) -> str:
        return check_name(self.kernel.name, self.target, "")

    def run(self, _runner: Runner) -> list[Result]:
        return [not_run(self, Outcome.UNSUPPORTED, self.reason)]


Item: TypeAlias = Check | Exploration | Search | Turn | Untried


def not_run(item: Item, outcome: Outcome, reason: str) -> Result:
    case = item.case if isinstance(item, Check) else None
    return Result(
        case=case.id if case else "",
        op=case.op.name if case else item.kernel.constraints.op.name if item.kernel else "",
        dtype=case.dtype.value if case else "",
        kernel=item.kernel.name if item.kernel else "",
        backend=item.target,
        device="",
        outcome=outcome,
        message=reason,
    )


T = TypeVar("T", bound=Item)


class Plan(list[T]):
    """Items to run, and what the user should be told, once, about the datasets behind them."""

    def __init__(self, items: Iterable[T], notices: list[str]) -> None:
        super().__init__(items)
        self.notices = notices


def plan(
    kernels: Sequence[Kernel], options: Options, cases: Iterable[Any] | None = None
) -> Plan[Item]:
    """The checks and explorations, or with `fuzz` one search for each kernel and device."""
    if options.fuzz:
        return _searches(kernels, options, cases)
    checks = checks_of(kernels, options, cases)
    is_given = cases is not None or bool(options.dataset)
    given = "of those given" if is_given else f"of the {options.tier} tier"
    whole = [c for c in checks if is_given or _is_due(c, options)]
    samples = [] if is_given else list(_samples(checks, options))
    again = _sanitized(checks, options)
    items = [
        *_items(in_running_order(whole), options, explores=not is_given),
        *_items([*again, *in_running_order(samples)], options, explores=False),
        *_untried(kernels, checks, options, given),
    ]
    return Plan(_counted(items), checks.notices + again.notices)


def _is_due(check: Check, options: Options) -> bool:
    kernel, target = check.kernel, check.target
    return not kernel or not (
        is_sampled(kernel, target, options)
        or is_left_to_another_length(kernel, target, check.case, options)
    )


def _searches(kernels: Sequence[Kernel], options: Options, cases: object) -> Plan[Item]:
    if options.sanitize:
        raise UsageError("--sanitize takes its sample from a list of cases; leave --fuzz out")
    if cases is not None:
        raise UsageError("a random search draws its own cases; give either cases or fuzz")
    kernels = selected_from(kernels, options)
    for kernel in kernels:
        generated_for(kernel, "smoke")
    pairs = [(kernel, target) for kernel in kernels for target in targets_of(kernel, options)]
    return Plan((Search(kernel, target, len(pairs)) for kernel, target in pairs), [])


def checks_of(
    kernels: Sequence[Kernel], options: Options, cases: Iterable[Any] | None = None
) -> Plan[Check]:
    """Given `cases`, as ids, rows or `Case` objects, replace the tier's, as `dataset` does."""
    if options.fuzz:
        raise UsageError("a random search has no list of cases; leave --fuzz out")
    kernels = selected_from(kernels, options)
    if cases is not None or options.dataset:
        own = named_cases(options) if cases is None else given_cases(cases, options)
        return Plan(_offered(own.cases, kernels, options), own.notices)
    added = added_cases(options)
    fitted = {kernel: generated_for(kernel, options.tier) for kernel in _staggered(kernels)}
    narrow = [
        f"{kernel.name} meets only {counted(len(fitted[kernel]), 'generated case')}; "
        "if it takes more, declare its extents with `sizes`, or add a dataset"
        for kernel in kernels
        if len(fitted[kernel]) < _FEW_CASES and options.tier in BUDGETS
    ]
    checks = [
        Check(kernel, target, case, generated=True)
        for kernel in kernels
        for case in fitted[kernel]
        for target in targets_of(kernel, options)
    ]
    if added.cases:
        extra = _offered(added.cases, kernels, options)
        checks = list({check: check for check in [*checks, *extra]}.values())
    return Plan(checks, filed_notices(options.tier) + added.notices + narrow)


def _staggered(kernels: Sequence[Kernel]) -> list[Kernel]:
    """Each xdist worker starts elsewhere, and finds the others' cases in the cache."""
    number = os.environ.get("PYTEST_XDIST_WORKER", "").removeprefix("gw")
    start = len(kernels) * int(number) // xdist_workers() if number.isdecimal() else 0
    return [*kernels[start:], *kernels[:start]]


def _items(checks: Sequence[Check], options: Options, explores: bool) -> list[Item]:
    own: dict[tuple[Kernel, str], list[Check]] = defaultdict(list)
    for check in checks:
        if check.kernel and not check.for_want_of_any:
            own[check.kernel, check.target].append(check)
    batches = {
        key: Batch(*key, [c.case for c in its], frozenset(c.case for c in its if not c.generated))
        for key, its in own.items()
    }
    explores = explores and options.tier in BUDGETS
    explorations = {
        batch: Exploration(**attrs.asdict(batch, recurse=False))
        for batch in batches.values()
        if explores and is_explored(batch.kernel, batch.target, options)
    }
    if options.budget:
        turns = [Turn(batch, explorations.get(batch)) for batch in batches.values()]
        return [*turns, *(check for check in checks if check.for_want_of_any)]
    batched = [
        attrs.evolve(check, batch=batches.get((check.kernel, check.target)))
        if check.kernel
        else check
        for check in checks
    ]
    if xdist_workers() > 1:  # the longest items first, so that no worker is left alone with one
        return [*explorations.values(), *batched]
    return [*batched, *explorations.values()]


def _counted(items: Sequence[Item]) -> list[Item]:
    """Those that share the run's seconds must know how many they are."""
    searches, turns = (sum(isinstance(item, kind) for item in items) for kind in (Search, Turn))
    return [
        attrs.evolve(item, searches=searches)
        if isinstance(item, Search)
        else attrs.evolve(item, turns=turns)
        if isinstance(item, Turn)
        else item
        for item in items
    ]


def _sanitized(checks: Sequence[Check], options: Options) -> Plan[Check]:
    if not (options.sanitize or options.tier == "nightly"):
        return Plan((), [])
    taken = [(c.kernel, c.target, c.case) for c in checks if c.kernel and not c.for_want_of_any]
    without = sorted({target for _, target, _ in taken if not sanitizers_of(target)})
    notices = [f"--sanitize has no checker for {target}" for target in without if options.sanitize]
    return Plan((Check(*check) for check in sanitized(taken)), notices)


def _samples(checks: Sequence[Check], options: Options) -> Iterator[Check]:
    cases: dict[Kernel, dict[Case, None]] = defaultdict(dict)
    for check in checks:
        if check.kernel and is_built_in(check.kernel) and not check.for_want_of_any:
            cases[check.kernel][check.case] = None
    for kernel, own in cases.items():
        yield from (Check(kernel, *chosen) for chosen in sample(kernel, list(own), options))


def _untried(
    kernels: Sequence[Kernel], checks: Sequence[Check], options: Options, given: str
) -> list[Untried]:
    """A built-in kernel counts only if it, or its otherwise idle device, was asked for."""
    tried = {(check.kernel, check.target) for check in checks}
    busy = {target for _, target in tried}
    return [
        Untried(kernel, target, f"{kernel.name} takes no case {given}")
        for kernel in selected_from(kernels, options)
        for target in targets_of(kernel, options)
        if (kernel, target) not in tried
        if not is_built_in(kernel) or options.kernel or (options.backend and target not in busy)
    ]


def in_shard(items: Sequence[T], options: Options) -> list[T]:
    """By case, so that a case stays in its shard as others come and go."""
    number, shards = options.part()
    return [
        item
        for item in items
        for key in [item.case.id if isinstance(item, Check) else item.name]
        if zlib.crc32(key.encode()) % shards == number - 1
    ]


def joined(items: Sequence[Item]) -> Iterator[Item | None]:
    """The items of several plans as one plan would hold them; None for each that it would not."""
    settled = {item.case for item in items if isinstance(item, Check) and not item.for_want_of_any}
    wanting = [item for item in items if isinstance(item, Check) and item.for_want_of_any]
    wanting.sort(key=lambda check: check.kernel is not None)
    telling = {(check.case, check.target): check for check in wanting if check.case not in settled}
    for item in _counted(items):
        if not isinstance(item, Check):
            yield item
        else:
            needed = not item.for_want_of_any or telling.get((item.case, item.target)) is item
            yield item if needed else None


def _offered(cases: Sequence[Case], kernels: Sequence[Kernel], options: Options) -> list[Check]:
    return list(starmap(Check, offered_to(kernels, of_selected_ops(cases, options), options)))

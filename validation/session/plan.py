"""Which kernel meets which case on which device. A plan never depends on the devices present."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import attrs

from kernelproof.case import Case
from kernelproof.device_impl.backends import backend_of, part_of, sanitizers_of
from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.client import WorkerPool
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
    fitted_cases,
    given_cases,
    named_cases,
)
from kernelproof.validation.session.exploring import BUDGETS, Exploration
from kernelproof.validation.session.fuzzing import Search
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.results import Result
from kernelproof.validation.session.runner import Runner
from kernelproof.validation.session.sanitizing import sanitized
from kernelproof.validation.session.sampling import is_sampled, sample
from kernelproof.validation.session.selection import of_selected_ops, selected_from, targets_of

_FEW_CASES = 50  # a fifth of what the generator aims at for any kernel
_ordering_of = cache(partial(part_of, name="ordering"))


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
    if not options.fuzz:
        checks = checks_of(kernels, options, cases)
        is_given = cases is not None or options.dataset
        given = "of those given" if is_given else f"of the {options.tier} tier"
        explores = not is_given and options.tier in BUDGETS
        untried = _untried(kernels, checks, options, given)
        again = _sanitized(checks, options)
        whole = [c for c in checks if is_given or not is_sampled(c.kernel, c.target, options)]
        again += [] if is_given else _by_worker(list(_samples(checks, options)))
        items = [*_items(_by_worker(whole), explores, options), *_items(again, False, options)]
        return Plan([*_counted(items), *untried], checks.notices + again.notices)
    if options.sanitize:
        raise UsageError("--sanitize takes its sample from a list of cases; leave --fuzz out")
    if cases is not None:
        raise UsageError("a random search draws its own cases; give either cases or fuzz")
    kernels = selected_from(kernels, options)
    for kernel in kernels:
        _fitted(kernel, "smoke")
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
        return Plan(_offered(of_selected_ops(own.cases, options), kernels, options), own.notices)
    added = added_cases(options)
    fitted = {kernel: _fitted(kernel, options.tier) for kernel in kernels}
    narrow = [
        f"{kernel.name} meets only {counted(len(own), 'generated case')}; "
        "if it takes more, declare its extents with `sizes`, or add a dataset"
        for kernel, own in fitted.items()
        if len(own) < _FEW_CASES and options.tier in BUDGETS
    ]
    checks = [
        Check(kernel, target, case, generated=True)
        for kernel in kernels
        for case in fitted[kernel]
        for target in targets_of(kernel, options)
    ]
    if added.cases:
        extra = _offered(of_selected_ops(added.cases, options), kernels, options)
        checks = list({check: check for check in [*checks, *extra]}.values())
    return Plan(checks, filed_notices(options.tier) + added.notices + narrow)


def _by_worker(checks: Sequence[Check]) -> list[Check]:
    """Op by op, and so few kernels at a time that all their workers can stay alive.

    Within such a group the checks of one case follow one another, and share its reference.
    """
    groups: dict[tuple[str, int], dict[Case, list[Check]]] = defaultdict(lambda: defaultdict(list))
    workers: dict[str, dict[object, int]] = defaultdict(dict)
    for check in checks:
        own = workers[op := check.case.op.name]
        group = own.setdefault((check.kernel, check.target), len(own) // WorkerPool.SIZE)
        groups[op, group][check.case].append(check)
    return [check for cases in groups.values() for check in _by_build(cases.values())]


def _by_build(of_each_case: Iterable[list[Check]]) -> Iterator[Check]:
    """Cases that are likely to share a build follow one another, and so stay in one process."""
    alike: dict[object, list[Check]] = defaultdict(list)
    for checks in of_each_case:
        target, case = checks[0].target, checks[0].case
        ordering = _ordering_of(backend_of(target))
        alike[ordering and ordering.likely_build(target.partition(":")[2], case)] += checks
    return chain.from_iterable(alike.values())


def _items(checks: Sequence[Check], explores: bool, options: Options) -> list[Item]:
    own: dict[tuple[Kernel, str], list[Check]] = defaultdict(list)
    for check in checks:
        if check.kernel and not check.for_want_of_any:
            own[check.kernel, check.target].append(check)
    batches = {
        key: Batch(*key, [c.case for c in its], frozenset(c.case for c in its if not c.generated))
        for key, its in own.items()
    }
    explorations = {
        b: Exploration(**attrs.asdict(b, recurse=False)) for b in batches.values() if explores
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
    """Each case goes to the kernels that take it, and is unsupported where there is none."""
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
            yield from (Check(kernel, target, own[kernel]) for kernel in taking)
            if not takers and (candidates or not distinct):
                yield Check(next(iter(candidates), None), target, case, for_want_of_any=True)

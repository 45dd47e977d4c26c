"""The order in which checks share most: their workers, their references and their builds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING

from kernelproof.case import Case
from kernelproof.device_impl.backends import backend_of, part_of
from kernelproof.device_impl.runtime.client import WorkerPool

if TYPE_CHECKING:
    from kernelproof.validation.session.plan import Check

_ordering_of = cache(partial(part_of, name="ordering"))


def in_running_order(checks: Sequence["Check"]) -> list["Check"]:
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


def _by_build(of_each_case: Iterable[list["Check"]]) -> Iterator["Check"]:
    """Cases that are likely to share a build follow one another, and so stay in one process."""
    alike: dict[object, list[Check]] = defaultdict(list)
    for checks in of_each_case:
        target, case = checks[0].target, checks[0].case
        ordering = _ordering_of(backend_of(target))
        alike[ordering and ordering.likely_build(target.partition(":")[2], case)] += checks
    return chain.from_iterable(alike.values())

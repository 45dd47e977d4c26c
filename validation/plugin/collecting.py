"""Plans the checks of the kernels that pytest comes across."""

from collections.abc import Callable, Sequence

import pytest

from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.loading import kernels_of
from kernelproof.errors import UsageError
from kernelproof.validation.plugin import DONE, OPTIONS
from kernelproof.validation.plugin.items import CheckItem, running_for
from kernelproof.validation.session.fuzzing import Search
from kernelproof.validation.session.plan import Check, Plan, in_shard, joined, plan
from kernelproof.validation.session.selection import declared_kernels, require_distinct_names

PLANNED = pytest.StashKey[Plan[Check] | Plan[Search]]()
"""The whole run's plan, where this process has already made it."""
_COLLECTED = pytest.StashKey[list[Kernel]]()


def add_checks_of_module(module: pytest.Module, report: pytest.CollectReport) -> None:
    """Those of the kernels that a test file declares or imports."""
    report.result += _items(module, lambda: kernels_of(module.obj))


def checks_of_files(session: pytest.Session) -> list[pytest.Item]:
    return _items(session, lambda: declared_kernels(session.config.stash[OPTIONS].file))


def _items(parent: pytest.Collector, find: Callable[[], Sequence[Kernel]]) -> list[pytest.Item]:
    """Each kernel is checked once, however many files import it."""
    config = parent.config
    options = config.stash[OPTIONS]
    collected = config.stash.setdefault(_COLLECTED, [])
    try:
        if not (kernels := [kernel for kernel in find() if kernel not in collected]):
            return []
        collected += kernels
        require_distinct_names(collected)
        checks = config.stash.get(PLANNED, None) or plan(kernels, options)
        running_for(config).notices += checks.notices
    except UsageError as error:
        refusal = {"refusal": str(error)}
        report = pytest.CollectReport(parent.nodeid, "failed", str(error), [], kernelproof=refusal)
        config.hook.pytest_collectreport(report=report)
        return []
    return [
        CheckItem.from_parent(parent, name=check.name, check=check)
        for check in in_shard(checks, options)
    ]


def drop_needless(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Those that a resumed run has done, and cases that another test file's kernel takes."""
    done = set(config.stash.get(DONE, []))
    own = [item for item in items if isinstance(item, CheckItem)]
    needless = set()
    for item, check in zip(own, joined([item.check for item in own]), strict=True):
        if check and check.name not in done:
            item.check = check
        else:
            needless.add(id(item))
    items[:] = [item for item in items if id(item) not in needless]

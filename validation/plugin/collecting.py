"""Plans the checks of the kernels that pytest comes across."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType

import pytest

from kernelproof.device_impl.declaration import Kernel
from kernelproof.device_impl.runtime.loading import kernels_of
from kernelproof.device_impl.runtime.process_state import default_state
from kernelproof.errors import UsageError
from kernelproof.validation.plugin import DONE, OPTIONS
from kernelproof.validation.plugin.items import CheckItem, running_for
from kernelproof.validation.session.options import Options
from kernelproof.validation.session.plan import Item, Plan, in_shard, joined, plan
from kernelproof.validation.session.selection import (
    declared_kernels,
    require_distinct_names,
    require_selection,
)

PLANNED = pytest.StashKey[Plan[Item]]()
"""The whole run's plan, where this process has already made it."""
_COLLECTED = pytest.StashKey[list[Kernel]]()
_NEARBY = pytest.StashKey[list[Kernel]]()
"""The kernels of modules that test files import whole."""


def add_checks_of_module(module: pytest.Module, report: pytest.CollectReport) -> None:
    """Those of the kernels that a test file declares or imports."""
    imported = [value for value in vars(module.obj).values() if isinstance(value, ModuleType)]
    nearby = module.config.stash.setdefault(_NEARBY, [])
    nearby += (kernel for other in imported for kernel in kernels_of(other))
    with _planning(module):
        report.result += _items(module, kernels_of(module.obj))


def complete(session: pytest.Session, items: list[pytest.Item]) -> None:
    """Once all test files are collected."""
    config, options = session.config, session.config.stash[OPTIONS]
    with _planning(session):
        if options.file or config.getoption("--kp-check"):
            items += _items(session, declared_kernels(options.file))
        collected = config.stash.get(_COLLECTED, [])
        missed = {k.name for k in config.stash.get(_NEARBY, []) if k not in collected}
        advice = f"not collected: {', '.join(sorted(missed))}; import a kernel by its name"
        wanted = options.report or options.history or options.dataset or options.fuzz
        if not collected and (wanted or (missed and options != Options())):
            raise UsageError(
                "no test file declares or imports a kernel" + f" ({advice})" * bool(missed)
            )
        require_selection(collected, options)
        if collected:
            running_for(config).notices += [advice] * bool(missed)
            running_for(config).start()
    _drop_needless(config, items)


@contextmanager
def _planning(parent: pytest.Collector) -> Iterator[None]:
    try:
        with default_state(parent.config.invocation_params.dir):
            yield
    except UsageError as error:
        refusal = {"refusal": str(error)}
        report = pytest.CollectReport(parent.nodeid, "failed", str(error), [], kernelproof=refusal)
        parent.config.hook.pytest_collectreport(report=report)


def _items(parent: pytest.Collector, found: Sequence[Kernel]) -> list[pytest.Item]:
    """Each kernel is checked once, however many files import it."""
    config = parent.config
    options = config.stash[OPTIONS]
    collected = config.stash.setdefault(_COLLECTED, [])
    if not (kernels := [kernel for kernel in found if kernel not in collected]):
        return []
    collected += kernels
    require_distinct_names(collected)
    checks = config.stash.get(PLANNED, None) or plan(kernels, options)
    running_for(config).notices += checks.notices
    return [
        CheckItem.from_parent(parent, name=check.name, check=check)
        for check in in_shard(checks, options)
    ]


def _drop_needless(config: pytest.Config, items: list[pytest.Item]) -> None:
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

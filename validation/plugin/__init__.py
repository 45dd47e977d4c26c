"""The pytest plugin. Until a kernel is declared it loads nothing beyond its options."""

import dataclasses
import secrets
import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from kernelproof.validation.options import Options

if TYPE_CHECKING:
    from kernelproof.validation.plugin.controller import Controller

OPTIONS = pytest.StashKey[Options]()
_DECLARATIONS = "kernelproof.device_impl.declaration"


def flag(name: str) -> str:
    return f"--kp-{name.replace('_', '-')}"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kernelproof")
    for field in dataclasses.fields(Options):
        action = "append" if isinstance(field.default, tuple) else "store"
        group.addoption(flag(field.name), action=action, **field.metadata)
    text = "Collect only the kernels of --kp-file, or else the built-in ones, and no tests."
    group.addoption("--kp-check", action="store_true", help=text)


def pytest_configure(config: pytest.Config) -> None:
    values = {f.name: config.getoption(flag(f.name)) for f in dataclasses.fields(Options)}
    given = {n: tuple(v) if isinstance(v, list) else v for n, v in values.items() if v is not None}
    worker_input = getattr(config, "workerinput", None)
    options = Options(**given)
    if worker_input:
        options = dataclasses.replace(options, seed=worker_input["kp_seed"])
    elif options.seed is None:
        options = dataclasses.replace(options, seed=new_seed(options))
    config.stash[OPTIONS] = options
    if not worker_input:
        waiting = _Waiting(config)
        config.pluginmanager.register(waiting)
        if given or config.getoption("--kp-check"):
            waiting.start()


def new_seed(options: Options) -> int:
    """Only nightly runs and random searches meet new values unasked."""
    return secrets.randbelow(10**6) if options.tier == "nightly" or options.fuzz else 0


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["kp_seed"] = node.config.stash[OPTIONS].seed


class _Waiting:
    """Starts the controller when the first result arrives, which under xdist is the first sign."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._controller: Controller | None = None

    def start(self) -> "Controller":
        from kernelproof.validation.plugin.controller import Controller

        if self._controller is None:
            self._controller = Controller(self._config, self._config.stash[OPTIONS])
            self._config.pluginmanager.register(self._controller)
        return self._controller

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "kp_results"):
            self.start().receive(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if report.passed and isinstance(collector, pytest.Module) and _DECLARATIONS in sys.modules:
        from kernelproof.validation.plugin.items import collect_module

        return collect_module(collector, report)
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    if session.config.getoption("--kp-check"):
        from kernelproof.validation.plugin.items import declared_items

        items[:] = declared_items(session)


def pytest_collection(session: pytest.Session) -> None:
    """With --kp-check no path is collected, so that machines need not share a folder."""
    if session.config.getoption("--kp-check"):
        session.config.args = []

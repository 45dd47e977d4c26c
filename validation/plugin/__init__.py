"""The pytest plugin. Until a kernel is declared it loads nothing beyond its options.

The process that the user started holds the `Controller`. Checks run there or in xdist workers, and
their results travel on pytest's reports.
"""

import dataclasses
import os
import sys
from argparse import Namespace
from collections.abc import Generator
from contextlib import chdir, suppress
from typing import TYPE_CHECKING, Any, NoReturn

import pytest

from kernelproof.errors import UsageError
from kernelproof.validation.session.gc_tuning import collect_rarely
from kernelproof.validation.session.options import Options

if TYPE_CHECKING:
    from kernelproof.validation.report.recorder import Recorder

_RECORDER = pytest.StashKey["Recorder"]()
OPTIONS = pytest.StashKey[Options]()
DONE = pytest.StashKey[list[str]]()
"""The names of the checks that a resumed run has behind it."""
CONTROLLER = "kernelproof-controller"
_DECLARATIONS = "kernelproof.device_impl.declaration"
_BAD_INPUT = 2


def refuse(reason: object) -> NoReturn:
    pytest.exit(f"kernelproof: {reason}", returncode=_BAD_INPUT)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kernelproof")
    for field in dataclasses.fields(Options):
        flag, about = f"--kp-{field.name.replace('_', '-')}", field.metadata
        if about["type"] is bool:
            group.addoption(flag, action="store_true", default=None, help=about["help"])
        else:
            action = "append" if isinstance(field.default, tuple) else "store"
            group.addoption(flag, action=action, metavar=about["metavar"], help=about["help"])
    text = "Collect only the kernels of --kp-file, or else the built-in ones, and no tests."
    group.addoption("--kp-check", action="store_true", default=None, help=text)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A run claims its folder now, since a `conftest.py` may import kernels and fail to."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        with suppress(UsageError):  # it is met again, when pytest can report it
            _recorder(early_config, early_config.known_args_namespace)


def _given(namespace: Namespace) -> dict[str, Any]:
    return {n[3:]: v for n, v in vars(namespace).items() if n.startswith("kp_") and v is not None}


def _recorder(config: pytest.Config, namespace: Namespace) -> "Recorder | None":
    only_looks = any(getattr(namespace, flag, False) for flag in ("collectonly", "help", "version"))
    if _RECORDER not in config.stash and not only_looks:
        options = Options.from_values(_given(namespace))
        if options.report or options.history:
            from kernelproof.validation.report.recorder import Recorder

            config.stash[_RECORDER] = recorder = Recorder(options, "pytest").__enter__()
            config.add_cleanup(lambda: recorder.finish(["pytest stopped before its session"]))
    return config.stash.get(_RECORDER, None)


def pytest_configure(config: pytest.Config) -> None:
    if worker_input := getattr(config, "workerinput", None):
        config.stash[OPTIONS] = Options.from_values(worker_input.get("kp_options", {}))
        config.stash[DONE] = worker_input.get("kp_done", [])
    elif not config.pluginmanager.has_plugin(CONTROLLER):
        config.stash[OPTIONS] = Options()
        if _given(config.option):
            _control(config)
        else:
            config.pluginmanager.register(_Waiting(config))


def _control(config: pytest.Config) -> Any:
    from kernelproof.validation.plugin.controller import Controller
    from kernelproof.validation.report.recorder import Recorder
    from kernelproof.validation.session.session import Session

    try:
        with chdir(config.invocation_params.dir):
            options = Options.from_values(_given(config.option))
            recorder = _recorder(config, config.option) or Recorder(options, "pytest")
            controller = Controller(Session(recorder))
    except UsageError as error:
        if claimed := config.stash.get(_RECORDER, None):
            claimed.finish([str(error)])
        refuse(error)
    config.pluginmanager.register(controller, CONTROLLER)
    return controller


class _Waiting:
    """Hands over to a controller at the first word from a check, which may come from a worker."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "kernelproof"):
            self._config.pluginmanager.unregister(self)
            _control(self._config).pytest_runtest_logreport(report)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if hasattr(report, "kernelproof"):
            refuse(report.kernelproof["refusal"])


def pytest_collection(session: pytest.Session) -> None:
    """With --kp-check no path is collected, so that machines need not share a folder."""
    if session.config.getoption("--kp-check"):
        session.config.args = []
        collect_rarely()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if report.passed and isinstance(collector, pytest.Module) and _DECLARATIONS in sys.modules:
        from kernelproof.validation.plugin.collecting import add_checks_of_module

        add_checks_of_module(collector, report)
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    options = session.config.stash[OPTIONS]
    if (
        options != Options()
        or session.config.getoption("--kp-check")
        or _DECLARATIONS in sys.modules
    ):
        from kernelproof.validation.plugin.collecting import complete

        complete(session, items)

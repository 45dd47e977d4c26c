import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session", autouse=True)
def _interruptible_children():
    """A background job ignores Ctrl-C, and would pass that on to the runs that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def users_environment(tmp_path_factory):
    """Environment variables under which this checkout's tools are found."""
    tools = tmp_path_factory.mktemp("bin")
    for name, module in {
        "kernelproof": "-m kernelproof",
        "pytest": "-m pytest",
        "python": "",
    }.items():
        (tools / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {module} "$@"\n')
        (tools / name).chmod(0o755)
    environment = {name: v for name, v in os.environ.items() if not name.startswith("PYTEST_")}
    environment["PATH"] = f"{tools}{os.pathsep}{environment['PATH']}"
    environment["PYTHONPATH"] = os.pathsep.join(
        [str(ROOT), environment.get("PYTHONPATH", str(ROOT))]
    )
    return environment


@pytest.fixture(scope="session")
def shell(users_environment):
    """Runs a command line as a user would type it, in a folder."""

    def run(line, folder):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(line, shell=True, cwd=folder, env=users_environment, **pipes)

    return run

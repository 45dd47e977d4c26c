import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shell(tmp_path_factory):
    """Runs a command line as a user would type it, in a folder, with this checkout's tools."""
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

    def run(line, folder):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(line, shell=True, cwd=folder, env=environment, text=True, **pipes)

    return run

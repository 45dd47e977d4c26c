import multiprocessing
import runpy
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

COMMAND = str(Path(__file__).with_name("forked_command.py"))


@pytest.fixture(scope="session")
def quick_shell(shell, users_environment):
    """As `shell`, but kernelproof is forked from a process that has the slow imports behind it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["ml_dtypes", "pytest", "torch"])

    def run(line, folder):
        words = shlex.split(line)
        if words[0] != "kernelproof":
            return shell(line, folder)
        with tempfile.NamedTemporaryFile("r") as log:
            request = {"request": (words, folder, users_environment, log.name)}
            process = context.Process(target=runpy.run_path, args=(COMMAND, request))
            process.start()
            process.join()
            return subprocess.CompletedProcess(line, process.exitcode, log.read())

    return run

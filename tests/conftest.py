import functools
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from kernelproof.device_impl.runtime.client import device_info
from kernelproof.device_impl.runtime.device import Device
from kernelproof.device_impl.runtime.driver import DeviceInfo, Driver
from kernelproof.device_impl.runtime.fences import Placement, Role
from kernelproof.errors import Unavailable
from kernelproof.validation.check.defining import built_in_ops
from kernelproof.validation.session.catalogue import shared_cases

ROOT = Path(__file__).parents[1]
ONE_COMMAND = re.compile(
    r"""(?P<variables>(?:(?!PYTHON)[A-Z_]+=[\w./-]*\ )*)
        (?P<words>(?:kernelproof|python\ [\w/]+\.py)(?:\ (?:'[^']*'|[\w\ .,:=+/-])*)?)""",
    re.VERBOSE,
)
"""A line that leaves a shell nothing to do but to start kernelproof or a script."""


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
def forked(users_environment):
    """Runs a command without the seconds of its imports."""
    command = [sys.executable, "-P", Path(__file__).with_name("warm_python.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    with subprocess.Popen(command, env=users_environment, **pipes) as server:

        def run(words, folder, variables):
            with tempfile.NamedTemporaryFile("r") as log:
                request = words, os.fspath(folder), variables, log.name
                print(json.dumps(request), file=server.stdin, flush=True)
                return subprocess.CompletedProcess(words, int(server.stdout.readline()), log.read())

        yield run


@pytest.fixture(scope="session")
def shell(users_environment, forked):
    """Runs a command line as a user would type it, in a folder."""

    def run(line, folder):
        if plain := ONE_COMMAND.fullmatch(line):
            variables = dict(word.split("=") for word in plain["variables"].split())
            return forked(shlex.split(plain["words"]), Path(folder).absolute(), variables)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(line, shell=True, cwd=folder, env=users_environment, **pipes)

    return run


@pytest.fixture(scope="session")
def available():
    """Gives a target back, or skips the test if its device is missing."""

    @functools.cache
    def opened(target):
        try:
            _ = device_info(target)
        except Unavailable as reason:
            pytest.skip(str(reason))
        return target

    return opened


@pytest.fixture
def emulator(available):
    if not device_info(available("simd:neon")).emulated:
        pytest.skip("NEON is native here")
    return "simd:neon"


@pytest.fixture(scope="session")
def built_in_cases():
    """Gives a tier's cases of all ops."""
    return lambda tier: [case for op in built_in_ops() for case in shared_cases(op, tier)]


class Recorder(Driver):
    """Takes note of launches and builds none, so that adapters can meet thousands of cases."""

    info = DeviceInfo("recorder", "")

    def __init__(self):
        self.launches = []

    def bind(self, launch):
        self.launches.append(launch)
        return lambda: None


@pytest.fixture(scope="session")
def dry_run():
    """Gives the variants and the launches that a kernel's adapter chooses for a case."""

    def run(kernel, case):
        recorder = Recorder()
        device = Device(recorder, kernel.file.parent, Placement(), lambda: None)
        roles = [Role.INPUT] * len(case.inputs) + [Role.OUTPUT] * len(case.outputs)
        tensors = zip(case.tensors, case.views, roles, strict=True)
        kernel(device, case.op, *(device.allocate("", *tensor) for tensor in tensors))
        for allocation in device.allocations:
            allocation.release()
        return set("+".join(device.variants).split("+")), recorder.launches

    return run

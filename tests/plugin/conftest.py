"""A user's project, driven from outside. Its op has no oracle, which spares each run torch."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import kernelproof

KERNELS = """
import os
import time
from pathlib import Path

from psutil import Process

import kernelproof as kp


class Double(kp.Op):
    def outputs(self, x):
        return x


def reference(calc, op, x, out):
    if x.shape == (7,) and Path("bad-reference").exists():
        raise KeyError("no such table")
    return calc.add(x, x)


kp.define_op(Double, reference=reference, cases=kp.axis("shape", "3", "7"))


@kp.kernel(Double, backend="numpy")
def double(device, op, x, out):
    if x.shape == (7,) and Path("hang").exists():
        Path("pids").write_text(" ".join(str(p.pid) for p in [Process(), *Process().parents()[:3]]))
        Path("hang").rename("hanging")
        time.sleep(600)
    out.array[...] = 2 * x.array + (x.shape == (3,) and Path("wrong").exists())
"""
CHECK = ("kernelproof", "check", "kernels.py", "--dataset=cases.csv")
CHECKOUT = str(Path(kernelproof.__file__).parents[1])


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def orderly(status, output):
    assert "Traceback" not in output
    assert "INTERNALERROR" not in output
    return status, output


class Project:
    def __init__(self, folder, forked=None):
        self.folder = folder
        self.processes = []
        self.environment = {n: v for n, v in os.environ.items() if not n.startswith("PYTEST_")}
        self.environment["PYTHONPATH"] = CHECKOUT
        self._forked, self._usual_environment = forked, dict(self.environment)
        self.write("kernels.py", KERNELS)
        self.write_cases(12)

    def write_cases(self, count):
        self.write("cases.csv", "op,shape\n" + "".join(f"double,{n + 1}\n" for n in range(count)))

    def write(self, name, text=""):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def read(self, name):
        return (self.folder / name).read_text()

    def start(self, *arguments, **settings):
        process = subprocess.Popen(
            [sys.executable, "-u", "-m", *arguments],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            **settings,
        )
        self.processes.append(process)
        return process

    def finish(self, process):
        """The exit status and the output."""
        output, _ = process.communicate(timeout=300)
        return orderly(process.returncode, output)

    def run(self, *words, **settings):
        """A kernelproof command, which is forked unless it needs a start of its own."""
        if settings or not self._forked or self.environment != self._usual_environment:
            return self.finish(self.start(*words, **settings))
        done = self._forked(words, self.folder, {})
        return orderly(done.returncode, done.stdout)

    def check(self, *arguments, **settings):
        return self.run(*CHECK, *arguments, **settings)

    def pytest(self, *arguments):
        plugins = ("--disable-plugin-autoload", "-pxdist.plugin", "-pkernelproof.validation.plugin")
        return self.finish(self.start("pytest", "-q", *plugins, *arguments))

    def hanging_check(self, *arguments):
        """A run stuck in a kernel, and the ids of that kernel's process and of those above it."""
        self.write("hang")
        process = self.start(*CHECK, "--timeout=600", *arguments)
        wait_until(lambda: (self.folder / "hanging").exists() or process.poll() is not None)
        return process, [int(pid) for pid in self.read("pids").split()]

    def info(self, folder="out"):
        return json.loads(self.read(f"{folder}/run.json"))

    def results(self, folder="out"):
        return [json.loads(line) for line in self.read(f"{folder}/results.jsonl").splitlines()]

    def verdicts(self, folder="out"):
        return sorted((r["case"], r["outcome"], r.get("message")) for r in self.results(folder))

    def close(self):
        for process in self.processes:
            process.kill()
            process.communicate()


@pytest.fixture
def project(tmp_path, forked):
    project = Project(tmp_path, forked)
    yield project
    project.close()


@pytest.fixture
def other_machine(tmp_path_factory):
    """A second copy of the project behind xdist's socket server, and the spec that reaches it."""
    remote = Project(tmp_path_factory.mktemp("remote"))
    server = remote.start("execnet.script.socketserver", "127.0.0.1:0")
    port = server.stdout.readline().rpartition(", ")[2].strip(")\n")
    yield remote, f"socket=127.0.0.1:{port}"
    remote.close()


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The verdicts of one process on the kernel while it is wrong for one shape."""
    project = Project(tmp_path_factory.mktemp("undisturbed"))
    project.write("wrong")
    assert project.check("--report=out")[0] == 1
    assert {outcome for _, outcome, _ in project.verdicts()} == {"passed", "mismatch"}
    return project.verdicts()


@pytest.fixture
def await_death():
    def alive(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False

    return lambda pids: wait_until(lambda: not any(map(alive, pids)))

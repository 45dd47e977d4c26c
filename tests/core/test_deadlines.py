"""Slow is not hung, whatever the machine's load, and a hang of any kind is caught."""

import os
import shutil
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime import deadline
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.validation.check.checking import check_case
from kernelproof.validation.check.preparing import prepare

CASE = "elementwise shape=8x2+8x2 dtype=F32 kind=add"
NOTHING = kp.Source("void nothing(void) {}", "nothing.c")
SPIN = [sys.executable, "-S", "-c", "while True: pass"]
TIMEOUT = 0.3


def verdict(work, target="numpy"):
    @kp.kernel(kp.Elementwise, backend=target)
    def add(device, op, a, b, dst):
        work(device)
        dst.write(a.read() + b.read())

    with Worker(target) as worker:
        return check_case(add, worker, prepare(kp.Case.parse(CASE), 0), TIMEOUT)


def spin(*_):
    while True:
        pass


def poll(_):
    while True:
        time.sleep(0.001)


def wait_for_spinning_thread(_):
    threading.Thread(target=spin).start()
    time.sleep(600)


@pytest.mark.parametrize(
    "hang",
    [
        spin,
        poll,
        wait_for_spinning_thread,
        lambda _: time.sleep(600),
        lambda _: subprocess.run(SPIN),
    ],
)
def test_hang_is_caught(hang):
    found = verdict(hang)
    assert (found.outcome, found.message) == ("timed_out", "no answer within 0.3 s")


def test_waiting_for_a_core_is_not_counted(tmp_path):
    core = {min(os.sched_getaffinity(0))}

    def starved(_):
        os.sched_setaffinity(0, core)
        start, end = time.monotonic(), time.monotonic() + 3 * TIMEOUT
        used = time.thread_time()
        while time.monotonic() < end and time.thread_time() < used + TIMEOUT / 2:
            pass
        (tmp_path / "seconds").write_text(str(time.monotonic() - start))

    # Some systems share a core by session, so each rival has its own, as the worker does.
    rivals = [subprocess.Popen(SPIN, start_new_session=True) for _ in range(5)]
    try:
        for rival in rivals:
            os.sched_setaffinity(rival.pid, core)
        assert verdict(starved).outcome == "passed"
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
    assert float((tmp_path / "seconds").read_text()) > TIMEOUT


def test_each_launch_starts_the_deadline_anew(available):
    def one_for_each_row(device):
        for _ in range(8):
            device.launch(NOTHING, "nothing")
            time.sleep(TIMEOUT / 4)

    assert verdict(one_for_each_row, available("simd")).outcome == "passed"


def test_endless_launches_are_a_hang(available):
    def endless(device):
        while True:
            device.launch(NOTHING, "nothing")

    found = verdict(endless, available("simd"))
    assert found.outcome == "timed_out"
    assert "still launching" in found.message


@pytest.fixture
def slow_compiler(tmp_path):
    return shutil.copy(shutil.which("sleep"), tmp_path / "nvcc")


def test_an_adapters_own_compiler_has_the_deadline_of_a_build(slow_compiler):
    assert verdict(lambda _: subprocess.run([slow_compiler, str(2 * TIMEOUT)])).outcome == "passed"


def test_build_that_never_ends_is_caught(slow_compiler, monkeypatch):
    monkeypatch.setattr(deadline, "_LEAST_BUILD_SECONDS", 0)
    found = verdict(lambda _: subprocess.run([slow_compiler, "600"]))
    assert (found.outcome, found.message) == (
        "timed_out",
        "building with nvcc did not end within 3 s",
    )


def test_a_hang_is_not_blamed_on_the_build_that_waits_for_it(available):
    endless = kp.Source("kernel void spin(volatile global float *x) { while (x[0] == x[0]); }")

    def launch_both(device):
        device.launch(endless, "spin", args=[device.tensor(np.ones(1, np.float32))], grid=1)
        device.launch(kp.Source("kernel void later(void) {}"), "later", args=[], grid=1)

    found = verdict(launch_both, available("opencl"))
    assert found.outcome == "timed_out"
    assert found.message.startswith("no answer within")

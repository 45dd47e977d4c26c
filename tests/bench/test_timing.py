"""What the stopwatch runs again, and how contenders are kept apart. Nothing here rests on speed."""

import os
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.device_impl.runtime.protocol import Reply
from kernelproof.device_impl.runtime.timing import Sample, Stopwatch
from kernelproof.outcomes import Outcome
from kernelproof.validation.bench.race import Contender, race
from kernelproof.validation.bench.workload import Workload

SUMS = Workload(kp.Case.parse("elementwise shape=3x7+3x7 kind=add"), seed=0)


class Scripted:
    """Stands in for a worker, with samples that are given."""

    def __init__(self, log, name, samples):
        self.log, self.name, self.samples = log, name, samples

    def call(self, _function, _timeout):
        self.log.append(self.name)
        return Reply(Outcome.PASSED, value=self.samples) if self.samples else Reply(Outcome.CRASHED)

    def pause(self):
        self.log.append("pause")


def test_contenders_take_turns_and_slow_or_broken_formulations_drop_out():
    log = []
    kernel, fast, slow, broken = (
        Contender(name, Scripted(log, name, seconds and [Sample(seconds, False)]))
        for name, seconds in {"kernel": 0.5, "fast": 0.01, "slow": 0.09, "broken": None}.items()
    )
    assert race([[kernel], [slow, broken, fast], []], 3, 1) == [kernel, fast, None]
    assert log[::2] == ["kernel", "slow", "broken", "fast", "fast", "kernel", "kernel", "fast"]
    assert set(log[1::2]) == {"pause"}


@pytest.mark.parametrize(("quiet", "seconds", "disturbed"), [(3, 1, False), (2, 9, True)])
def test_disturbed_samples_count_only_if_there_are_too_few_others(quiet, seconds, disturbed):
    contender = Contender("", None, samples=[Sample(1, False)] * quiet + [Sample(9, True)] * 5)
    assert (contender.seconds, contender.disturbed) == (seconds, disturbed)


def test_a_worker_is_frozen_between_its_turns(numpy_worker):
    pid = numpy_worker.call(lambda _: os.getpid(), 60).value
    numpy_worker.pause()
    deadline = time.monotonic() + 60  # a signal takes a moment to arrive
    while psutil.Process(pid).status() != psutil.STATUS_STOPPED:
        assert time.monotonic() < deadline
    assert numpy_worker.call(lambda _: os.getpid(), 60).value == pid


def test_an_adapter_without_launches_runs_again_on_one_workspace(declare, numpy_worker, tmp_path):
    log = str(tmp_path / "addresses")

    def adapter(device, op, x, y, out):
        workspace = device.scratch(out.shape, "F32")
        workspace.array[...] = x.array + y.array
        out.array[...] = workspace.array
        with Path(log).open("a") as file:
            print(workspace.address, file=file)

    assert SUMS.check(declare(adapter), numpy_worker, 60).outcome == "passed"
    assert numpy_worker.call(partial(Stopwatch.turn, job=Stopwatch.KERNEL), 60).value
    addresses = Path(log).read_text().split()
    assert len(addresses) > 1
    assert len(set(addresses)) == 1


def test_host_work_beside_launches_is_named(declare):
    source = kp.Source(
        "void add(float *x, float *y, float *z, int n) { while (n--) z[n] = x[n] + y[n]; }"
    )

    def direct(device, op, x, y, out):
        device.launch(source, "add", args=[x, y, out, out.size])

    def through_the_host(device, op, x, y, out):
        workspace = device.scratch(out.shape, "F32")
        direct(device, op, x, y, workspace)
        out.write(workspace.read())

    worker, named = Worker("simd", 1), []
    try:
        for adapter in (through_the_host, direct):
            assert SUMS.check(declare(adapter, backend="simd"), worker, 60).outcome == "passed"
            named.append(worker.call(Stopwatch.left_out, 60).value)
    finally:
        worker.stop()
    assert named == [["device.scratch 0", "out (output 0)"], []]

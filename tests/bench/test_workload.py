"""The cheap check of a large case misses no element, and blames no right kernel."""

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.validation.bench.workload import Workload


@pytest.fixture(scope="module")
def sums():
    workload = Workload(kp.Case.parse("elementwise shape=301x5000+301x5000 kind=add"), seed=0)
    assert len(workload.exercise.block_outputs[0]) < 100
    return workload


def right(x, y, out):
    np.add(x, y, out=out)


def one_wrong_element(x, y, out):
    right(x, y, out)
    out[200, 4321] += 0.001


def last_item_left_out(x, y, out):
    right(x[:-1], y[:-1], out[:-1])


def late_items_swapped(x, y, out):
    right(x, y, out)
    out[[250, 251]] = out[[251, 250]]


@pytest.mark.parametrize(
    ("work", "outcome"),
    [
        (right, "passed"),
        (one_wrong_element, "mismatch"),
        (last_item_left_out, "unwritten"),
        (late_items_swapped, "mismatch"),
    ],
)
def test_every_element_counts(sums, declare, numpy_worker, work, outcome):
    kernel = declare(lambda device, op, x, y, out: work(x.array, y.array, out.array))
    assert sums.check(kernel, numpy_worker, 60).outcome == outcome


def test_repeating_the_first_block_of_results_is_caught(sums, declare, numpy_worker):
    size = len(sums.exercise.block_outputs[0])

    def adapter(device, op, x, y, out):
        out.array[...] = np.resize(x.array[:size] + y.array[:size], out.shape)

    assert sums.check(declare(adapter), numpy_worker, 60).outcome == "mismatch"


def test_repeated_items_may_differ_within_their_bounds(declare, numpy_worker):
    workload = Workload(kp.Case.parse("pooling shape=70x40x40x40 kind=avg"), seed=0)

    def adapter(device, op, x, out):
        out.array[:35] = x.array[:35].mean(axis=(2, 3), keepdims=True)
        out.array[35:] = x.array[35:].mean(axis=(2, 3), keepdims=True, dtype=np.float64)

    assert workload.exercise.repetition.order is not None
    assert workload.check(declare(adapter, kp.Pooling), numpy_worker, 60).outcome == "passed"


def test_items_that_depend_on_one_another_are_not_repeated():
    class RunningMaximum(kp.Op):
        pass

    def reference(calc, op, x, out):
        return np.maximum.accumulate(x.array)

    kp.define_op(RunningMaximum, reference=reference, cases=kp.axis("shape", "2x2"))
    workload = Workload(kp.Case.parse("running_maximum shape=300x8000 dtype=U8"), seed=0)
    assert workload.exercise.repetition.order is None

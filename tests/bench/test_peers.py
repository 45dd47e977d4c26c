"""Every formulation does its row's work, and the check of that can fail."""

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.device_impl.backends.numpy.driver import NumpyDriver
from kernelproof.device_impl.runtime.timing import Stopwatch
from kernelproof.validation.bench import peers
from kernelproof.validation.bench.rows import standard_rows
from kernelproof.validation.bench.workload import Workload

pytestmark = pytest.mark.filterwarnings("ignore:.*quantized tensor creation")
SMALLER = {1024: 24, 2048: 32, 256: 16, 192: 3, 112: 10, 64: 8, 56: 6, 35: 7, 32: 4, 28: 3}


def small(case):
    return case.varied([tuple(SMALLER.get(n, n) for n in spec.shape) for spec in case.inputs])


def prepared(module, case):
    if module == "onnx_runtime":
        pytest.importorskip("onnxruntime")
    return peers._prepare(module, Workload(case, 0).exercise, 1, Stopwatch(NumpyDriver()))


@pytest.mark.parametrize("module", ["torch_eager", "onnx_runtime"])
@pytest.mark.parametrize("row", standard_rows(0), ids=lambda row: row.name)
def test_formulations_give_the_row_s_result(module, row):
    titles, refusals = prepared(module, small(row.case))
    if any(spec.dtype.is_block for spec in row.case.inputs):
        assert (titles, refusals) == ([], ["it has no block types of GGUF"])
    else:
        assert titles
        assert not [refusal for refusal in refusals if "another" in refusal]


def test_a_formulation_that_does_other_work_is_not_timed():
    case = kp.Case.parse("pooling shape=1x2x7x7 kind=max kernel=3 stride=2 pad=1x0x1x0")
    titles, refusals = prepared("torch_eager", case)
    assert titles == ["rows, then columns"]
    assert "pool2d: gives another result" in refusals


@pytest.mark.parametrize(
    ("dtype", "error", "accepted"),
    [("F32", 1e-5, True), ("F32", 2e-3, False), ("QASYMM8", 1, True), ("QASYMM8", 2, False)],
)
def test_a_peer_may_round_differently_but_not_compute_in_tf32(dtype, error, accepted):
    exercise = Workload(
        kp.Case.parse(f"elementwise shape=99+99 kind=add dtype={dtype}"), 0
    ).exercise
    output = exercise.block_outputs[0].copy()
    output[np.argmin(output)] += error
    assert peers.does_the_work(exercise, output) == accepted

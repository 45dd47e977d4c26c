"""A GPU's fault tells no address. A stand-in for one shows how the tensor is found anyway."""

import attrs
import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.client import Worker
from kernelproof.device_impl.runtime.faults import Fault
from kernelproof.outcomes import Outcome


@pytest.fixture(autouse=True)
def _pretend_gpu(monkeypatch):
    real = Worker.info.fget
    as_gpu = property(lambda worker: attrs.evolve(real(worker), guard_pages=True, is_gpu=True))
    monkeypatch.setattr(Worker, "info", as_gpu)


def straying(log, workspaces, culprit, at_end):
    """It faults when that allocation lies against a guard page on that side."""

    @kp.kernel(kp.Elementwise, backend="numpy", when={"kind": "add"})
    def add(device, op, x, y, z):
        tensors = [x, y, z, *(device.scratch(3, "F32") for _ in range(workspaces))]
        placement = tensors[culprit].allocation.placement
        if culprit < placement.guarded and placement.at_end == at_end:
            with log.open("a") as file:
                file.write(".")
            raise Fault(Outcome.OUT_OF_BOUNDS, "an illegal address", fatal=True)
        z.array = x.array + y.array

    return add


@pytest.mark.parametrize(
    ("workspaces", "culprit", "at_end", "words", "faults"),
    [
        (0, 1, True, "accessed y (input 1) past its end (4 bytes)", 2),
        (0, 2, False, "accessed z (output 0) before its start", 2),
        (100, 73, True, "accessed device.scratch 70 past its end (12 bytes)", 3),
    ],
)
def test_the_tensor_is_named_after_few_faults(
    tmp_path, monkeypatch, workspaces, culprit, at_end, words, faults
):
    monkeypatch.setattr("kernelproof.validation.diagnose.explaining.shrink", lambda *_: None)
    kernel = straying(tmp_path / "log", workspaces, culprit, at_end)
    (result,) = kp.check(kernel, cases=["elementwise shape=1+1 kind=add"])
    assert result.outcome == "out_of_bounds"
    assert result.message.startswith(words)
    assert (tmp_path / "log").read_text() == "." * faults


def test_a_kernel_that_always_faults_is_shrunk_and_soon_given_up(tmp_path):
    cases = [f"elementwise shape={n}x9+{n}x9 kind=add" for n in range(2, 12)]
    results = kp.check(straying(tmp_path / "log", 0, 0, True), cases=cases)
    assert [result.outcome for result in results] == ["out_of_bounds"] * 4 + ["unavailable"] * 6
    assert " shape=1+1 " in results.findings[0].detail.case

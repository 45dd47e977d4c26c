"""Triton and torch on the GPU's own arithmetic, autotuned kernels, and a kernel that never ends."""

from pathlib import Path

import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.loading import load_module


@pytest.fixture(scope="module")
def kernels(available):
    available("torch:cuda")
    folder = Path(__file__).parents[1] / "triton"
    return {name: load_module(folder / f"{name}.py") for name in ("matmuls", "softmaxes")}


@pytest.mark.parametrize(
    ("file", "name"),
    [
        *(("matmuls", name) for name in ("one_tile", "declared_tf32", "torch_matmul")),
        *(("softmaxes", name) for name in ("online", "torch_softmax", "divide")),
    ],
)
def test_right_kernel_passes_with_nothing_declared_of_the_gpu(kernels, file, name):
    results = kp.check(getattr(kernels[file], name), tier="smoke")
    assert results.passed, results


@pytest.mark.parametrize(
    ("file", "name", "cause"),
    [
        ("matmuls", "wrong_for_tf32", "multiplies in TF32"),
        ("matmuls", "wrong_accumulator", "accumulates in F16"),
        ("softmaxes", "wrong_constant", "mismatch"),
        ("softmaxes", "wrong_rescaling", "mismatch"),
    ],
)
def test_planted_fault_is_caught(kernels, file, name, cause):
    results = kp.check(getattr(kernels[file], name), tier="smoke")
    assert results.failures
    assert cause in repr(results)


def test_fault_in_one_of_16_configurations_is_caught(kernels):
    matmuls = kernels["matmuls"]
    results = kp.check(matmuls.wrong_in_one_configuration, tier="smoke")
    assert {tuple(failure.configurations) for failure in results.failures} == {(matmuls.FAULTY,)}
    assert "checked 16 configurations" in repr(results)


def test_kernel_that_never_ends_is_caught(kernels):
    case = "elementwise shape=1+1 kind=div"
    (result,) = kp.check(kernels["softmaxes"].wrong_for_ever, cases=[case], timeout=1)
    assert (result.outcome, result.message) == ("timed_out", "no answer within 1 s")

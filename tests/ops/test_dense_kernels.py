from pathlib import Path

import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.loading import kernels_of, load_module
from kernelproof.validation.session.catalogue import fitted_cases

dense = load_module(Path(__file__).with_name("dense_kernels.py"))


def some_cases(kernel, every):
    return fitted_cases(kernel.constraints, "smoke")[::every]


@pytest.mark.parametrize("kernel", dense.RIGHT, ids=lambda kernel: kernel.name)
def test_right_kernel_passes(kernel):
    assert kp.check(kernel, cases=some_cases(kernel, 5), seed=1)


@pytest.mark.parametrize("kernel", dense.FAULTY, ids=lambda kernel: kernel.name)
def test_planted_fault_is_caught_and_named(kernel):
    results = kp.check(
        kernel, cases=some_cases(kernel, 3 if kernel.constraints.op.arity[0] > 1 else 1)
    )
    assert {failure.outcome for failure in results.failures} == {"mismatch"}
    assert dense.FAULTY[kernel] in results.findings[0].diagnosis[0]


def test_torch_passes_as_a_users_kernel(examples):
    for kernel in kernels_of(load_module(examples / "torch_ops.py")):
        assert kp.check(kernel, cases=some_cases(kernel, 8))

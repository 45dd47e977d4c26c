from pathlib import Path

import pytest
import styles

import kernelproof as kp
from kernelproof.device_impl.loading import load_module
from kernelproof.validation.catalogue import fitted_cases
from kernelproof.validation.judging import INCONSISTENT_TIES

SEEDS = 20
CASES_PER_SEED = 25


def assert_passes_under_all_seeds(kernel):
    """Each seed takes another slice of the default tier."""
    cases = [case for case in fitted_cases(kernel.constraints, "precommit") if case.size < 20_000]
    for seed in range(SEEDS):
        results = kp.check(kernel, cases=cases[seed :: len(cases) // CASES_PER_SEED], seed=seed)
        assert results.passed, results


@pytest.fixture(scope="module")
def torch_kernels():
    return load_module(Path(__file__).parents[2] / "examples" / "torch_kernels.py")


@pytest.mark.parametrize("kernel", styles.RIGHT, ids=lambda kernel: kernel.name)
def test_right_kernel_passes(kernel):
    assert_passes_under_all_seeds(kernel)


@pytest.mark.parametrize("name", ["float_elementwise", "float_cat", "float_unfold", "float_pool"])
def test_torchs_float_kernel_passes(torch_kernels, name):
    assert_passes_under_all_seeds(getattr(torch_kernels, name))


def test_torchs_quantized_add_rounds_its_body_and_tail_differently(torch_kernels):
    (finding,) = kp.check(torch_kernels.quantized_add).findings
    assert finding.diagnosis[0] == INCONSISTENT_TIES

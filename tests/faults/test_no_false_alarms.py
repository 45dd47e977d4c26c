from itertools import groupby
from pathlib import Path

import pytest
import styles

import kernelproof as kp
from kernelproof.device_impl.runtime.loading import load_module
from kernelproof.validation.session.catalogue import fitted_cases

SEEDS = [range(2), range(2, 20)]
CASES_PER_SEED = 25


# Kernels with one declaration are checked together, so that they share each reference result.
ALIKE = [list(kernels) for _, kernels in groupby(styles.RIGHT, lambda kernel: kernel.constraints)]


def assert_pass(seeds, *kernels):
    """Each seed takes another slice of the default tier."""
    cases = [c for c in fitted_cases(kernels[0].constraints, "precommit") if c.size < 20_000]
    for seed in seeds:
        some = cases[seed :: len(cases) // CASES_PER_SEED]
        results = kp.check(*kernels, cases=some, seed=seed)
        assert results.passed, results
        assert sum(result.outcome == "passed" for result in results) == len(some) * len(kernels)


@pytest.fixture(scope="module")
def torch_kernels():
    return load_module(Path(__file__).parents[2] / "examples" / "torch_kernels.py")


@pytest.mark.parametrize("kernels", ALIKE, ids=lambda kernels: kernels[0].name)
@pytest.mark.parametrize("seeds", SEEDS, ids=str)
def test_right_kernels_pass(kernels, seeds):
    assert_pass(seeds, *kernels)


@pytest.mark.parametrize("name", ["float_elementwise", "float_cat", "float_unfold", "float_pool"])
@pytest.mark.parametrize("seeds", SEEDS, ids=str)
def test_torchs_float_kernel_passes(torch_kernels, name, seeds):
    assert_pass(seeds, getattr(torch_kernels, name))


def test_torchs_quantized_add_rounds_its_body_and_tail_differently(torch_kernels):
    (finding,) = kp.check(torch_kernels.quantized_add).findings
    assert finding.diagnosis[0] == "equal operands give different codes"

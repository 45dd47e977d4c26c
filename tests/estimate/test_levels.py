"""The two levels, the facts that widen them, and the test of a whole tensor."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import kernelproof as kp
from kernelproof.validation.estimate import replaying
from kernelproof.validation.estimate.estimating import estimate


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape))).to(dtype)


def test_only_the_strict_level_sees_a_less_precise_formula():
    def tanh_form(x):
        return F.gelu(x, approximate="tanh")

    x = normal(500, dtype=torch.bfloat16) * 2
    kp.assert_matches(tanh_form, F.gelu, x)
    kp.assert_matches(lambda x: F.gelu(x.float()).bfloat16(), F.gelu, x, compute="F32")
    with pytest.raises(AssertionError):
        kp.assert_matches(tanh_form, F.gelu, x, compute="F32")


def test_a_cast_in_the_reference_rounds_at_both_levels():
    def rounded(x):
        return (x * 3).bfloat16().float()

    kp.assert_matches(rounded, rounded, normal(100), compute="F32")
    with pytest.raises(AssertionError):
        kp.assert_matches(rounded, lambda x: x * 3, normal(100))


def test_steps_that_no_narrow_value_reaches_stay_wide():
    def turned(x, narrow=False):
        angles = torch.arange(1000, 1050) * 0.37
        return x * (angles.to(x.dtype) if narrow else angles).cos().to(x.dtype)

    x = normal(50, dtype=torch.bfloat16)
    with pytest.raises(AssertionError):
        kp.assert_matches(lambda x: turned(x, narrow=True), turned, x)


@pytest.mark.parametrize("keys", [1, 40])
def test_flash_attention_may_take_its_own_backward_formula(keys):
    def plain(q, k, v):
        scores = q @ k.mT / 4
        weights = (scores - scores.amax(-1, keepdim=True)).exp()
        return weights / weights.sum(-1, keepdim=True) @ v

    q, k, v = normal(3, 1, 2, 40, 16) * 4
    inputs = [x.clone().requires_grad_() for x in (q, k[:, :, :keys], v[:, :, :keys])]
    kp.assert_matches(lambda *inputs: F.scaled_dot_product_attention(*inputs), plain, *inputs)


def running_total(x):
    return sum(x.unbind())


def tf32_product(x):
    cut = (x.view(torch.int32) & -(2**13)).view(torch.float32)
    return cut @ cut.T


def fast_exp(x):
    return (x * math.log2(math.e)).exp2()


@pytest.mark.parametrize(
    ("kernel", "reference", "x", "facts"),
    [
        (
            running_total,
            lambda x: x.sum(0),
            normal(600, 8).abs().bfloat16(),
            {"accumulate": "BF16"},
        ),
        (tf32_product, lambda x: x @ x.T, normal(40, 64).abs(), {"multiply": "TF32"}),
        (fast_exp, torch.exp, 70 + normal(4000) * 5, {"fast_math": True}),
        (lambda x: x.log() * (1 + 1e-5), torch.log, normal(99).abs(), {"ulp": {"log": 200}}),
        (lambda x: x * 0, lambda x: x * 1e30, torch.tensor([1e-40]), {"flush_subnormals": True}),
        (lambda x: x + 0.01, torch.clone, normal(9), {"tolerance": 0.011}),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_fact_admits_what_fails_without_it(kernel, reference, x, facts):
    kp.assert_matches(kernel, reference, x, facts=facts)
    with pytest.raises(AssertionError):
        kp.assert_matches(kernel, reference, x)


def test_equal_terms_may_all_round_the_same_way():
    x = normal(20, 1).expand(20, 3000).T
    kp.assert_matches(running_total, lambda x: x.sum(0), x)


def test_errors_within_their_limits_can_fail_together():
    x = normal(3000, dtype=torch.bfloat16)
    limits = estimate(torch.exp, [x]).outputs[0].lenient
    everywhere = limits.exact + 0.6 * limits.above
    once = np.where(np.arange(3000) == 7, everywhere, limits.exact)
    assert limits.admits(everywhere).all()
    assert limits.excess(once) < 1 < limits.excess(everywhere)


def test_limits_depend_on_the_seed_and_not_on_the_memory_at_hand(monkeypatch):
    def limits(seed):
        x = normal(9, 30, dtype=torch.bfloat16)
        found = estimate(lambda x: (x @ x.T).relu().amax(1), [x], [x[:, 0]], seed=seed)
        return found.gradients[0].lenient.above

    whole = limits(1)
    monkeypatch.setattr(replaying, "_HOST_ELEMENTS", 1)
    np.testing.assert_allclose(limits(1), whole)
    assert not np.allclose(limits(2), whole)


def test_the_benchmark_meets_its_targets_on_one_seed():
    command = [sys.executable, "-m", "tools.limits_benchmark", "--seeds", "1", "--jobs", "1"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "means to | 0 |" in run.stdout

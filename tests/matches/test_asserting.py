"""`kp.assert_matches`, as it stands in a user's own test."""

import ctypes

import pytest
import torch
from torch.nn import functional

import kernelproof as kp


def plain(x, weight, eps):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * weight


def fused(x, weight, eps):
    return functional.rms_norm(x, weight.shape, weight, eps)


def drawn(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape))).to(dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_it_runs_on_these_very_tensors_and_leaves_them_alone(dtype):
    x, weight = drawn(5, 66, dtype=dtype)[:, ::2].requires_grad_(), drawn(33, dtype=dtype)
    seen = []

    def noting(x, weight, eps):
        seen.append((x.data_ptr(), x.stride(), x.requires_grad))
        return fused(x, weight, eps)

    kp.assert_matches(noting, plain, x, weight=weight, eps=1e-6)
    assert seen == [(x.data_ptr(), (66, 2), False), (x.data_ptr(), (66, 2), True)]
    assert x.grad is None


def test_a_failure_reads_like_a_finding():
    def without_epsilon(x, weight, eps):
        return fused(x, weight, 0.0)

    with pytest.raises(AssertionError) as failure:
        kp.assert_matches(without_epsilon, plain, drawn(2, 4), drawn(4), eps=1e-3)
    lines = str(failure.value).splitlines()
    assert lines[0] == "FAILED without_epsilon on torch:cpu: 1 mismatch"
    assert "case: x 2x4 F32, weight 4 F32" in lines[1]
    assert "the result: 8 of 8 elements wrong; first at (0, 0)" in lines[2]
    assert "estimated limits" in lines[2]


def test_only_the_gradients_that_are_required_are_judged():
    def frozen(x, weight, eps):
        return fused(x, weight.detach(), eps)

    x, weight = drawn(2, 4).requires_grad_(), drawn(4)
    kp.assert_matches(frozen, plain, x, weight, 1e-6)
    with pytest.raises(AssertionError, match="the gradient of weight: 4 of 4"):
        kp.assert_matches(frozen, plain, x, weight.requires_grad_(), 1e-6)
    with torch.no_grad():
        kp.assert_matches(frozen, plain, x, weight, 1e-6)


def test_a_changed_input_fails_and_is_put_back():
    x = drawn(3)
    with pytest.raises(AssertionError, match="changed 3 of 3 elements of x"):
        kp.assert_matches(torch.neg_, lambda x: -x, x)
    kp.assert_matches(torch.neg_, lambda x: -x, x, may_modify="x")
    assert x.equal(drawn(3))


def test_its_own_allocations_are_poisoned_and_fenced():
    def skips(x):
        out = torch.empty(x.shape, dtype=torch.int64)
        out[1:] = x[1:] > 0
        return out

    def overruns(x):
        out = torch.empty_like(x).copy_(x)
        ctypes.memset(out.data_ptr() + out.nbytes, 0, 4)
        return out

    with pytest.raises(AssertionError, match="1 of 5 elements never written"):
        kp.assert_matches(skips, lambda x: (x > 0).long(), drawn(5))
    with pytest.raises(AssertionError, match=r"5 of 5 elements wrong.* got nan"):
        kp.assert_matches(lambda x: torch.full_like(x, torch.nan), torch.clone, drawn(5))
    with pytest.raises(AssertionError, match=r"wrote 4 bytes .* offset 20 of the torch.empty_like"):
        kp.assert_matches(overruns, torch.clone, drawn(5))


def test_a_custom_op_allocates_poisoned_memory_too():
    @torch.library.custom_op("test::lazy", mutates_args=(), schema="(Tensor x) -> Tensor")
    def lazy(x):
        return torch.empty_like(x)

    with pytest.raises(AssertionError, match="5 of 5 elements never written"):
        kp.assert_matches(lazy, torch.clone, drawn(5))


def test_tensors_in_lists_and_modules():
    kp.assert_matches(torch.hstack, lambda parts: torch.cat(parts, 1), [drawn(2, 3), drawn(2, 1)])
    layer = torch.nn.Linear(8, 3)
    kp.assert_matches(lambda x: x @ layer.weight.T + layer.bias, layer, drawn(4, 8))
    with pytest.raises(AssertionError, match="12 of 12 elements wrong"):
        kp.assert_matches(lambda x: x @ layer.weight.T, layer, drawn(4, 8))


def test_in_inference_mode():
    with torch.inference_mode():
        x = drawn(3)
        kp.assert_matches(torch.neg_, torch.neg_, x)
        with pytest.raises(AssertionError, match="the result: 3 of 3"):
            kp.assert_matches(torch.exp, torch.neg, x)


def test_a_refusal_is_no_pass():
    def refuses(x):
        raise NotImplementedError("not yet")

    with pytest.raises(NotImplementedError, match="not yet"):
        kp.assert_matches(refuses, torch.neg, drawn(3))

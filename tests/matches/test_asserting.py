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


def test_results_are_paired_and_named_by_their_keys():
    def both(x):
        return {"sum": x + 1, "twice": x * 2}

    x = drawn(3).requires_grad_()
    kp.assert_matches(lambda x: {"twice": x * 2, "off": None, "sum": x + 1}, both, x)
    with pytest.raises(AssertionError, match="result sum: 3 of 3"):
        kp.assert_matches(lambda x: {"twice": x + 1, "sum": x * 2}, both, x)
    with pytest.raises(AssertionError, match=r"at \(total, twice\), but the reference at \(sum, "):
        kp.assert_matches(lambda x: {"total": x + 1, "twice": x * 2}, both, x)


def test_none_may_be_added_but_not_moved():
    kp.assert_matches(lambda x: (None, -x, None), torch.neg, drawn(3))
    with pytest.raises(AssertionError, match=r"at \(1\), but the reference at \(0\)"):
        kp.assert_matches(lambda x: (None, -x), lambda x: (-x, None), drawn(3))


class FrozenNorm(torch.nn.LayerNorm):
    def forward(self, x):
        return functional.layer_norm(x, (4,), self.weight.detach(), self.bias)


def test_the_parameters_of_two_modules_have_their_gradients_judged():
    x, reference = drawn(2, 4), torch.nn.LayerNorm(4)
    kp.assert_matches(FrozenNorm(4), reference, x)
    kp.assert_matches(torch.nn.LayerNorm(4), reference, x.requires_grad_())
    with pytest.raises(AssertionError, match="the gradient of weight: 4 of 4"):
        kp.assert_matches(FrozenNorm(4), reference, x)
    assert reference.weight.grad is None


def test_an_embedding_needs_no_argument_that_requires_a_gradient():
    reference, padded = torch.nn.Embedding(3, 2), torch.nn.Embedding(3, 2, padding_idx=0)
    padded.load_state_dict(reference.state_dict())
    with pytest.raises(AssertionError, match="the gradient of weight: 2 of 6"):
        kp.assert_matches(padded, reference, torch.arange(3))


def test_the_buffers_of_two_modules_are_judged_and_left_alone():
    x, reference = drawn(6, 4).requires_grad_(), torch.nn.BatchNorm1d(4)
    kp.assert_matches(torch.nn.BatchNorm1d(4), reference, x)
    with pytest.raises(AssertionError, match="the new running_mean: 4 of 4"):
        kp.assert_matches(torch.nn.BatchNorm1d(4, momentum=0.11), reference, x)
    assert not reference.running_mean.any()
    kp.assert_matches(torch.nn.BatchNorm1d(4).eval(), reference.eval(), x)


def test_a_weight_whose_gradient_would_go_unseen_is_refused():
    x, weight = drawn(2, 4).requires_grad_(), drawn(4).requires_grad_()
    with pytest.raises(kp.UsageError, match="shape 4 that requires a gradient but is no argument"):
        kp.assert_matches(lambda x: x * weight.detach(), lambda x: x * weight, x)


def test_what_the_reference_writes_through_data_is_a_result():
    def step(p, m, decay=0.9):
        m.data.mul_(decay)
        p.data = p.data * 2

    kp.assert_matches(step, step, drawn(3), drawn(3))
    with pytest.raises(AssertionError, match="the new m: 3 of 3"):
        kp.assert_matches(lambda p, m: step(p, m, 0.8), step, drawn(3), drawn(3))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_results_in_8_bit_floats(dtype):
    def quantized(x):
        scale = x.abs().amax(-1, keepdim=True).float() / 448
        return (x.float() / scale).clamp(-448, 448).to(dtype), scale

    def by_reciprocal(x, most=448, dtype=dtype):
        top = x.float().abs().amax(-1, keepdim=True)
        return (x.float() * (most / top)).clamp(-448, 448).to(dtype), top / 448

    x = drawn(16, 64)
    kp.assert_matches(by_reciprocal, quantized, x)
    kp.assert_matches(by_reciprocal, quantized, x.bfloat16())
    with pytest.raises(AssertionError, match=r"result 0: \d+ of 1024"):
        kp.assert_matches(lambda x: by_reciprocal(x, 446), quantized, x)
    with pytest.raises(AssertionError, match=r"result 0 has the type torch\.float32"):
        kp.assert_matches(lambda x: by_reciprocal(x, dtype=torch.float32), quantized, x)


def test_complex_results():
    z = torch.view_as_complex(drawn(3, 2))
    kp.assert_matches(torch.square, lambda z: z * z, z)
    with pytest.raises(AssertionError, match="of 6 elements wrong"):
        kp.assert_matches(lambda z: z * z.conj(), lambda z: z * z, z)


def test_a_number_from_item_keeps_its_errors():
    def centred(x):
        return x - x.mean().item()

    def rounded(x):
        return x + round(x.max().item())

    x = drawn(999) + 50
    kp.assert_matches(lambda x: x - sum(x.unbind()) / 999, centred, x)
    kp.assert_matches(rounded, rounded, x)
    with pytest.raises(AssertionError, match="999 of 999"):
        kp.assert_matches(lambda x: x - x.sum() / 998, centred, x)


def test_tokens_are_counted_exactly():
    def counts(experts):
        return torch.histc(experts.float(), bins=7, min=0, max=7)

    experts = torch.arange(40) % 7
    kp.assert_matches(lambda experts: experts.bincount().float(), counts, experts)
    with pytest.raises(AssertionError, match="1 of 7"):
        kp.assert_matches(lambda experts: experts[1:].bincount().float(), counts, experts)


def test_a_pass_that_has_judged_little_says_so():
    with pytest.warns(UserWarning, match="3 of 3 elements of the result were not judged"):
        kp.assert_matches(torch.neg, torch.log, -drawn(3).abs())


def test_a_tolerance_left_over_from_assert_close():
    with pytest.raises(kp.UsageError, match="takes no rtol"):
        kp.assert_matches(torch.neg, torch.neg, drawn(3), rtol=1e-3)

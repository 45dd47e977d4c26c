"""Each kind of operation has limits that hold torch's own results, and not results that are off."""

import pytest
import torch
from torch.nn import functional as F

import kernelproof as kp
from kernelproof.errors import UsageError

INDEX = torch.tensor([1, 3, 0, 0, 5, 5])
LABELS = torch.tensor([1, 3, -100, 0, 7, 7])


def in_place(x):
    y = torch.zeros_like(x)
    y[:, 1:] = x[:, :-1]
    y[0] += x[1]
    return y.mul_(2).clamp_(max=1)


def complex_rotation(x):
    turns = torch.polar(torch.ones(6, 4), torch.outer(torch.arange(6.0), torch.linspace(1, 0.1, 4)))
    turned = torch.view_as_complex(x.float().reshape(6, 4, 2)) * turns[INDEX]
    return torch.view_as_real(turned).flatten(1).to(x.dtype)


def experts(x):
    output, expert = torch.zeros_like(x), (x[:, :2].detach() > 0).sum(1)
    for number in range(3):
        (rows,) = torch.where(expert == number)
        output.index_add_(0, rows, x[rows] * (number + 1))
    return output


def float_mask(x):
    open_keys = torch.ones_like(x).tril()
    return (x + (1 - open_keys) * torch.finfo(x.dtype).min).softmax(-1)


REFERENCES = {
    "in place": in_place,
    "complex": complex_rotation,
    "a loop over indices": experts,
    "a mask of floats": float_mask,
    "casts": lambda x: (x.float() * 3).to(x.dtype).double().exp().to(x.dtype),
    "layer norm": lambda x: F.layer_norm(x, (8,), x[0], x[1]),
    "group norm": lambda x: F.group_norm(x.view(2, 6, 2, 2), 2, x[:, 0], x[:, 1]),
    "attention": lambda x: F.scaled_dot_product_attention(*[x[None, None]] * 3, is_causal=True),
    "cross entropy": lambda x: F.cross_entropy(x, LABELS, label_smoothing=0.1, reduction="none"),
    "linear": lambda x: F.linear(x, x, x[:, 0]),
    "convolution": lambda x: F.conv2d(x.view(3, 4, 4), x[:, :6].reshape(3, 3, 2, 2), x[0, :3]),
    "max pool": lambda x: F.max_pool2d(x[None], 3, 2, 1, ceil_mode=True),
    "average pool": lambda x: F.avg_pool2d(x[None], 2),
    "embedding": lambda x: F.embedding(INDEX, x, padding_idx=3),
    "embedding bag": lambda x: F.embedding_bag(INDEX, x, torch.tensor([0, 2, 2]), padding_idx=3),
    "scatter": lambda x: x.scatter_reduce(0, INDEX[:, None].expand(6, 8), x, "mean"),
    "index_add": lambda x: x.index_add(0, INDEX, x),
    "cumsum": lambda x: x.cumsum(1),
    "cumprod": lambda x: x.cumprod(1),
    "sort": lambda x: x.sort(0).values,
    "a boolean index": lambda x: x[x > 0.25],
    "deviation": lambda x: x.std(1),
    "activations": lambda x: F.gelu(x) + F.silu(x) + F.mish(x) + F.elu(x) + F.hardswish(x),
    "padding": lambda x: F.pad(x[None], (1, 2), "reflect").roll(1).flip(1),
}


def values(dtype):
    return torch.randn(6, 8, generator=torch.Generator().manual_seed(0)).to(dtype).requires_grad_()


@pytest.mark.parametrize(("dtype", "off"), [(torch.float32, 1e-3), (torch.bfloat16, 0.5)], ids=str)
@pytest.mark.parametrize("name", REFERENCES)
def test_limits_hold_torch_and_no_more(name, dtype, off):
    reference, x = REFERENCES[name], values(dtype)
    kp.assert_matches(reference, reference, x)
    with pytest.raises(AssertionError):
        kp.assert_matches(lambda x: reference(x) * (1 + off), reference, x.detach())
    with pytest.raises(AssertionError, match="gradient"):
        kp.assert_matches(lambda x: reference(x + (x - x.detach()) * off), reference, x)


def test_float64_has_limits_of_its_own():
    def reference(x):
        return x.softmax(-1) @ x.T

    x = values(torch.float64)
    kp.assert_matches(lambda x: x.exp() @ x.T / x.exp().sum(-1, keepdim=True), reference, x)
    with pytest.raises(AssertionError):
        kp.assert_matches(lambda x: reference(x.float()).double(), reference, x)


def test_large_integers_are_exact():
    x = torch.tensor([2**60, 2**60 + 2])
    kp.assert_matches(lambda x: x + 1, lambda x: 1 + x, x)
    with pytest.raises(AssertionError):
        kp.assert_matches(lambda x: x + 2, lambda x: 1 + x, x)


@pytest.mark.parametrize(
    ("reference", "named"),
    [
        (lambda x: torch.linalg.inv(x[:, :6]), "linalg_inv_ex, which has no rule"),
        (lambda x: torch.fft.rfft(x).real, "fft_r2c, which has no rule"),
        (lambda x: torch.from_numpy(x.detach().numpy() * 3), "Tensor.numpy"),
        (lambda x: F.dropout(x, 0.5), "draws random numbers"),
        (lambda x: (x.detach() * 3).view(torch.int32), "reads the bits of a computed value"),
        (lambda x: x.topk(2, sorted=False).values, "which value gets which gradient"),
    ],
)
def test_an_operation_without_a_rule_is_named(reference, named):
    with pytest.raises(UsageError, match=named):
        kp.assert_matches(reference, reference, values(torch.float32))

"""Guard pages and checkers for torch code and Triton kernels."""

from pathlib import Path

import pytest
import torch

import kernelproof as kp

FOLDER = Path(__file__).parent


@pytest.mark.parametrize(
    ("kernel", "tool", "words"),
    [
        ("overread", "", "out_of_bounds: accessed y (input 1) past its end"),
        ("underread", "", "out_of_bounds: accessed y (input 1) before its start"),
        ("overrun", "", "the first is at byte offset 80 of z (output 0)"),
        ("overread", ":memcheck", "stray_kernels.py:13: unused = tl.load"),
        ("own_overrun", "", "byte offset 80 of the torch.empty_like at stray_kernels.py:37"),
        ("own_overread", "", "accessed the torch.zeros_like at stray_kernels.py:44 past its end"),
        ("own_unwritten", ":initcheck", "empty_like at stray_kernels.py:51, which nothing had"),
    ],
)
def test_a_stray_access_names_the_tensor_or_the_line(run, kernel, tool, words):
    case = f"{kernel if kernel.startswith('own') else 'elementwise kind=add'} shape=20+20"
    options = f"--kernel {kernel} --backend torch:cuda{tool}"
    assert words in run(f"kernelproof replay '{case}' stray_kernels.py {options}", FOLDER, 1)


def test_right_library_kernels_pass_under_every_checker():
    """By themselves, the tools report races and unwritten memory in cuDNN's attention.

    It takes compute-sanitizer 2026.4 or later.
    """

    @kp.kernel(kp.Softmax, backend="torch:cuda", dtypes=["BF16"], strided="any")
    def softmax(device, op, x, y):
        q = torch.ones(1, 2, 37, 64, dtype=torch.bfloat16, device="cuda", requires_grad=True)
        attention = torch.nn.functional.scaled_dot_product_attention(q, q, q, is_causal=True)
        attention.cumsum(-1).sum().backward()
        y.array.copy_(x.array.float().softmax(op.axis))

    results = kp.check(softmax, cases=["softmax shape=5x33 dtype=BF16"], sanitize=True)
    print(results)
    assert [result.outcome for result in results] == ["passed"] * 5

"""Triton kernels on a CPU, and the ways in from the command line."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import kernelproof as kp
from kernelproof.device_impl.runtime.loading import load_module

triton = pytest.importorskip("triton")
import triton.language as tl  # noqa: E402
from triton.language.extra import libdevice  # noqa: E402

EXAMPLE = Path(__file__).parents[2] / "examples" / "triton_softmax.py"


def test_the_example_passes_and_declines_what_it_cannot_do():
    shapes = ["3x19", "4x33 dtype=BF16 memory_step=2", "1x20000", "1000x2"]
    cases = [f"triton_softmax shape={shape}" for shape in shapes]
    results = kp.check(load_module(EXAMPLE).triton_softmax, cases=cases, backend="torch:cpu")
    assert [result.outcome for result in results] == ["passed"] * 2 + ["unsupported"] * 2
    assert results[2].message == "AssertionError: a row must fit in one block"
    assert "too slow for Triton's interpreter" in results[3].message


def test_the_starter_passes_and_a_lost_mask_is_caught(shell, tmp_path):
    assert shell("kernelproof new matches", tmp_path).returncode == 0
    source = (tmp_path / "swiglu.py").read_text()
    right = shutil.copy(tmp_path / "swiglu.py", tmp_path / "right.py")
    assert kp.check(load_module(right).swiglu, cases=["swiglu shape=3x5+3x5 dtype=BF16"]).passed

    (tmp_path / "swiglu.py").write_text(source.replace("up + offsets, mask=inside", "up + offsets"))
    (tmp_path / "one.csv").write_text("op,shape\nswiglu,1x4+1x4\n")
    done = shell("kernelproof check swiglu.py -n 0 --dataset one.csv --report out", tmp_path)
    assert "reads past the end of up (input 1)" in done.stdout
    assert "estimated limits" in (tmp_path / "out" / "index.html").read_text()
    result = json.loads((tmp_path / "out" / "results.jsonl").read_text())
    assert (result["outcome"], result["estimated"]) == ("out_of_bounds", True)
    assert result["shrunk"]["replay"].startswith("kernelproof replay 'swiglu shape=1x1+1x1 ")


@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128})], key=["n"])
@triton.jit
def scaled_tanh(x, out, n, factor, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    values = tl.load(x + offsets, mask=offsets < n)
    smooth = libdevice.tanh(values.to(tl.float32) * factor.to(tl.float32))
    tl.store(out + offsets, values * smooth.to(values.dtype), mask=offsets < n)


def test_the_interpreter_computes_as_a_gpu_does_in_the_callers_process():
    def function(x, factor):
        out = torch.empty_like(x)
        scaled_tanh[(1,)](x, out, len(x), factor)
        assert out.equal(x * (x.float() * factor).tanh().to(x.dtype))  # rounded, not truncated
        return out

    run, x = triton.JITFunction.run, torch.linspace(-3, 3, 50).bfloat16()
    kp.assert_matches(function, lambda x, factor: x * (x * factor).tanh(), x, 0.5)
    assert triton.JITFunction.run is run

import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.loading import kernels_of, load_module
from kernelproof.validation.check.defining import built_in_ops
from kernelproof.validation.starters import starter_files

SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in ("opencl", "gles", "torch")]


def checked_starters(ops, backend, folder, *dtype):
    kernels = []
    for op in ops:
        files = starter_files(op, backend, *dtype)
        for name, text in files.items():
            (folder / name).write_text(text)
        kernels += kernels_of(load_module(folder / next(iter(files))))
    results = kp.check(*kernels, tier="smoke")
    if results[0].outcome == "unavailable":
        pytest.skip(results[0].message)
    assert results.passed, results
    return results


@pytest.mark.parametrize("backend", ["simd", "numpy", *SLOW])
def test_every_ops_starter_passes(backend, tmp_path):
    results = checked_starters(built_in_ops(), backend, tmp_path)
    assert {result.op for result in results if result.outcome == "passed"} == {*built_in_ops()}


def test_new_prints_a_command_that_passes_and_overwrites_nothing(shell, tmp_path):
    made = shell("kernelproof new pooling --backend simd -o 'my kernels'", tmp_path)
    command = made.stdout.splitlines()[-1].partition(": ")[2]
    assert shell(f"{command} --tier smoke", tmp_path).returncode == 0
    (tmp_path / "my kernels" / "pooling_simd.c").write_text("mine")
    assert shell("kernelproof new pooling --backend simd -o 'my kernels'", tmp_path).returncode == 2
    assert (tmp_path / "my kernels" / "pooling_simd.c").read_text() == "mine"


def test_misspelt_op_gets_the_nearest_name(shell, tmp_path):
    done = shell("kernelproof new poolng", tmp_path)
    assert (done.returncode, "did you mean 'pooling'" in done.stdout) == (2, True)


@pytest.mark.parametrize(
    "backend", ["numpy", *SLOW[::2], pytest.param("simd", marks=SLOW[0].marks)]
)
def test_every_fp8_starter_passes(backend, tmp_path):
    results = checked_starters(("quantize", "dequantize", "matmul"), backend, tmp_path, "e4m3")
    assert all("F8E4M3" in result.case for result in results)


def test_a_type_without_a_starter_gets_those_that_have_one():
    with pytest.raises(kp.UsageError, match="or give F8E4M3"):
        starter_files("matmul", None, "F64")

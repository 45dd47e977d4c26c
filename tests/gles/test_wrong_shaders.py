"""Shaders that are wrong on purpose are caught, each with the right outcome."""

import shutil
from pathlib import Path

import pytest

from kernelproof.device_impl.backends.gles.kernels import pooling


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("if (i < n) z[i] = x[i] - y[i];", "mismatch"),
        ("if (i < n) z[i] = intBitsToFloat(floatBitsToInt(x[i] + y[i]) & ~15);", "mismatch"),
        ("if (i < n - 1) z[i] = x[i] + y[i];", "unwritten"),
        ("z[i] = i < n ? x[i] + y[i] : 0.0;", "out_of_bounds"),
        ("if (i < n) { x[i] += y[i]; z[i] = x[i]; }", "input_modified"),
    ],
)
def test_wrong_sum(adder, check_add, body, outcome):
    assert check_add(adder(body)).outcome == outcome


def test_canaries_show_a_write_before_the_start(adder, check):
    source = adder("if (i < 21) z[at + i] = x[i] + y[i]; z[at - 1] = 0.0;", "uniform int at;")

    def add(device, op, x, y, z):
        device.launch(source, args=[x, y, z.buffer, z.offset], grid=z.size)

    result = check(add)
    assert result.outcome == "out_of_bounds"
    assert "byte offset -4 of z" in result.message


@pytest.mark.parametrize(
    ("stray", "message"),
    [
        ("z[i - 1] = 0.0;", "z[-1], at byte offset -4 of z"),
        ("z[i + 100000] = 0.0;", "z[100000], at byte offset 400000 of z"),
        ("if (y[n] == 0.125) return;", "y[21], at byte offset 84 of y"),
    ],
)
def test_an_access_that_llvmpipe_would_hide(llvmpipe, adder, check_add, stray, message):
    result = check_add(adder(f"if (i == 0) {{ {stray} }} if (i < n) z[i] = x[i] + y[i];"))
    assert result.outcome == "out_of_bounds"
    assert message in result.message


@pytest.mark.parametrize(
    ("file", "right", "wrong", "case"),
    [
        pytest.param(
            "pools.glsl",
            "Pool(-INFINITY, NO_CELL)",
            "Pool(0.0, NO_CELL)",
            "shape=1x2x9x9 dtype=F32 kind=max kernel=2x2",
            id="maximum starts at zero",
        ),
        pytest.param(
            "pools.glsl",
            "w.real_size : end - w.corner",
            "w.real_size : window_size",
            "shape=1x1x3x3 dtype=F32 kind=avg kernel=2x2 stride=2x2 ceil_mode=true",
            id="divisor counts the overhang",
        ),
        pytest.param(
            "tensors.glsl",
            "atomicAnd(dst[address >> 1], ~(0xffffu << shift_of(address)));\n"
            "    atomicOr(dst[address >> 1], bits << shift_of(address));",
            "uint word = dst[address >> 1] & ~(0xffffu << shift_of(address));\n"
            "    dst[address >> 1] = word | bits << shift_of(address);",
            "shape=1x4x9x2 dtype=F16 kind=max kernel=2x2",
            id="race on a shared word",
        ),
    ],
)
def test_fault_planted_in_the_pooling_shader(check, tmp_path, file, right, wrong, case):
    folder = shutil.copytree(Path(pooling.__file__).parent, tmp_path / "kernels")
    text = (folder / file).read_text()
    assert right in text
    (folder / file).write_text(text.replace(right, wrong))

    def launching_from(home):
        def pool(device, op, src, dst):
            launch = device.launch
            device.launch = lambda name, **rest: launch(home / name, **rest)
            pooling.gles_pooling(device, op, src, dst)

        return pool

    case = f"pooling {case}"
    assert check(launching_from(Path(pooling.__file__).parent), case).outcome == "passed"
    assert check(launching_from(folder), case).outcome in ("mismatch", "unwritten")

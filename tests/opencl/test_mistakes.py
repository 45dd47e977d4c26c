"""Mistakes in an adapter or a kernel get the right outcome and a message that names them."""

import contextlib

import numpy as np
import pytest

from kernelproof.device_impl.runtime.client import device_info
from kernelproof.device_impl.runtime.faults import BuildError


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        ({"rest": lambda device, z: []}, "takes 4 arguments; the adapter passes 3"),
        ({"rest": lambda device, z: [z]}, "'int n', which takes an integer"),
        ({"rest": lambda device, z: [21.0]}, "passes the float 21.0"),
        ({"rest": lambda device, z: [2**31]}, "-2147483648..2147483647"),
        ({"entry": "ad"}, "did you mean 'add'?"),
        ({"grid": None}, "grid must be 1 to 3 counts"),
        ({"local": (8, 8)}, "each axis of grid=(24,)"),
        ({"local": 2**20}, "a group on this device has at most"),
    ],
)
def test_a_bad_launch_is_the_adapters_error(check_add, adder, launch, message):
    result = check_add(adder(), **launch)
    assert result.outcome == "adapter_error"
    assert message in result.message


def test_a_struct_of_the_wrong_size_is_the_adapters_error(check_add, adder):
    source = adder(
        "if (i < s.n) z[i] = x[i] + y[i];",
        "global float *x, global float *y, global float *z, struct size s",
        "struct size { long n; };",
    )
    result = check_add(source, lambda device, z: [device.struct(z.size)])
    assert result.outcome == "adapter_error"
    assert "has 8 bytes; the adapter's struct has 4" in result.message
    assert check_add(source, lambda device, z: [device.struct(np.int64(21))]).outcome == "passed"


def test_a_failed_build_names_the_users_line_and_is_not_repeated(check, tmp_path):
    source = tmp_path / "broken.cl"
    source.write_text("kernel void add() {\n    undeclared = 1;\n}\n")

    def launch_twice(device, op, x, y, z):
        with contextlib.suppress(BuildError):
            device.launch(source, "add", grid=1)
        source.write_text("#error built again\n")
        device.launch(source, "add", grid=1)

    result = check(launch_twice)
    assert result.outcome == "build_failed"
    assert f"{source}:2:" in result.message
    assert "undeclared" in result.message


def test_a_write_past_the_end_is_caught(check_add, adder):
    result = check_add(adder("if (i <= n) z[i] = i < n ? x[i] + y[i] : 0;"))
    assert result.outcome == "out_of_bounds"
    assert "byte offset 84 of z" in result.message


def test_a_read_past_the_end_is_caught_on_a_cpu(check_add, adder, opencl):
    if not device_info(opencl).host_memory:
        pytest.skip("this device has no guard pages")
    result = check_add(
        adder("if (i < n) z[i] = x[i] + y[i]; else ((volatile global float *)y)[n];")
    )
    assert result.outcome == "out_of_bounds"
    assert "byte offset 84 of y" in result.message

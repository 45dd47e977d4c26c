"""What compute-sanitizer 2025.3 printed on an H100, with shorter paths, and what is made of it."""

import pytest

from kernelproof.device_impl.backends.cuda.reports import Region, entries_in, first_fault
from kernelproof.device_impl.runtime.faults import Breach
from kernelproof.errors import Unavailable

X = 0x7F6432800000
TENSORS = {
    X - 0x1200: Region(64, Breach("w (input 1)", True, 0, 64)),
    X: Region(128, Breach("x (input 0)", True, 0, 128)),
}
OVERREAD = """\
========= Invalid __global__ read of size 4 bytes
=========     at ld(volatile float *)+0x50 in {file}:1
=========     by thread (31,0,0) in block (0,0,0)
=========     Access to 0x7f6432800080 is out of bounds
=========     and is 1 bytes after the nearest allocation at 0x7f6432800000 of size 128 bytes
=========         Device Frame: oob(float *)+0x50 in {file}:2
=========\x20
"""
UNDERRUN = """\
========= Invalid __global__ write of size 4 bytes
=========     at under(float *)+0x40 in {file}:2
=========     by thread (0,0,0) in block (0,0,0)
=========     Access to 0x7f64327ffffc is out of bounds
=========     and is 4 bytes before the nearest allocation at 0x7f6432800000 of size 128 bytes
"""
SHARED = """\
========= Invalid __shared__ write of size 4 bytes
=========     at shoob(float *, int)+0xa0 in {file}:2
=========     by thread (0,0,0) in block (0,0,0)
=========     Access to 0x90a0 is out of bounds
"""
MISALIGNED = """\
========= Invalid __global__ write of size 16 bytes
=========     at mis(float *)+0x70 in {file}:2
=========     by thread (0,0,0) in block (0,0,0)
=========     Access to 0x7f6432800004 is misaligned
=========     and is inside the nearest allocation at 0x7f6432800000 of size 128 bytes
"""
RACE = """\
========= Error: Race reported between Write access at race(float *)+0x90 in {file}:1
=========     and Read access at race(float *)+0xc0 in {file}:2 [256 hazards]
"""
UNWRITTEN = """\
========= Uninitialized __global__ memory read of size 4 bytes
=========     at uninit(float *)+0x30 in {file}:2
=========     by thread (0,0,0) in block (0,0,0)
=========     Address 0x7f6432800014
"""
BARRIER = """\
========= Barrier error detected. Invalid arguments.
=========     at __syncwarp(unsigned int)+0x50 in /usr/local/cuda/include/sm_30_intrinsics.hpp:110
=========     by thread (0,0,0) in block (0,0,0)
=========         Device Frame: sync2(float *)+0x40 in {file}:2
"""


def fault_in(log):
    return first_fault(entries_in(log), TENSORS)


@pytest.mark.parametrize(
    ("log", "outcome", "headline", "lines"),
    [
        (OVERREAD, "out_of_bounds", "read byte offset 128 of x (input 0), past its end", [1, 2]),
        (UNDERRUN, "out_of_bounds", "wrote byte offset -4 of x (input 0), before its start", [2]),
        (SHARED, "out_of_bounds", "Invalid __shared__ write of size 4 bytes is out of bounds", [2]),
        (MISALIGNED, "crashed", "Invalid __global__ write of size 16 bytes is misaligned", [2]),
        (RACE, "race", "a write and a read of shared memory have no barrier", [1, 2]),
        (RACE.replace("Error", "Warning"), "race", "a write and a read", [1, 2]),
        (UNWRITTEN, "uninitialized", "read byte offset 20 of x (input 0), which nothing", [2]),
        (BARRIER, "race", "Barrier error detected. Invalid arguments", [2]),
    ],
)
def test_a_report_becomes_a_fault_with_its_lines(tmp_path, log, outcome, headline, lines):
    (file := tmp_path / "my kernel.cu").write_text("line 1;\nline 2;\n")
    first = fault_in(f"what a kernel printed\n{log * 2}".format(file=file))
    said, *places = str(first).splitlines()
    assert first.outcome == outcome
    assert said.startswith(headline)
    assert places == [f"  {file}:{line}: line {line};" for line in lines]
    assert first.origin == ", ".join(f"my kernel.cu:{line}" for line in lines)


def test_an_access_beside_other_memory_names_no_tensor_and_without_lines_the_kernel():
    log = UNDERRUN.replace(" in {file}:2", "").replace("at 0x7f6432800000", "at 0x7f6432900000")
    fault = fault_in(log)
    assert fault.breach is None
    assert "in under(float *), which was built without -lineinfo" in str(fault)


def test_unwritten_memory_is_not_reported_in_a_librarys_kernel_or_temporary():
    in_torch = "void at::native::tensor_kernel_scan_innermost_dim<c10::BFloat16>(T1 *)+0x30"
    assert fault_in(UNWRITTEN.replace("uninit(float *)+0x30 in {file}:2", in_torch)) is None
    assert fault_in(UNWRITTEN.replace("0x7f6432800014", "0x7f6432900014")) is None
    shared = UNWRITTEN.replace("0x7f6432800014", "0x414").replace("__global__", "__shared__")
    assert fault_in(shared).outcome == "uninitialized"


def test_a_failure_of_the_tool_is_not_the_kernels():
    log = "========= Error: Target application terminated before first instrumented API call\n"
    with pytest.raises(Unavailable, match="compute-sanitizer says: Error: Target"):
        fault_in(log)

"""Wrong NEON kernels, and what emulation says about them."""

import time

import numpy as np
import pytest

import kernelproof as kp
from kernelproof.device_impl.runtime.probing import Probe

LOOP = "for (int i = 0; i < n; i++) z[i] = x[i] + y[i];"
# One build holds every fault. The line of each is 10 plus its number.
FAULTS = kp.Source(
    f"""#include <arm_neon.h>
#include <assert.h>
#include <string.h>
void add(const float *x, const float *y, float *z, int n, int fault, int offset) {{
    volatile char *bytes = (char *)y;
    char spare[128];
    volatile int size = 4 * n + offset;
    {LOOP}
    switch (fault) {{
    case 0: (void)bytes[offset]; break;
    case 1: ((volatile char *)z)[offset] = 0xa5; break;
    case 2: *(volatile float32x4_t *)spare = vld1q_f32((const float *)(bytes + offset)); break;
    case 3: memcpy(spare, y, size); break;
    case 4: memset(z, 0, size); break;
    case 5: *(volatile int *)(long)offset = 0; break;
    case 6: assert(n == offset); break;
    case 7: __asm__ volatile("udf #0"); break;
    case 8: while (size) {{}}
    }}
    __asm__ volatile("" : : "r"(spare) : "memory"); // so that no fault is optimised away
}}""",
    "faults.c",
)


@pytest.mark.parametrize(
    ("fault", "offset", "outcome", "words"),
    [
        (0, 84, "out_of_bounds", "read byte offset 84 of y (input 1), past its end (84 bytes)"),
        (0, -1, "out_of_bounds", "read byte offset -1 of y (input 1), before its start"),
        (0, 70000, "out_of_bounds", "read byte offset 70000 of y (input 1)"),
        (1, -1, "out_of_bounds", "wrote byte offset -1 of z (output 0)"),  # the canary's own value
        (2, 69, "out_of_bounds", "read byte offset 84 of y"),
        (3, 1, "out_of_bounds", "read byte offset 84 of y"),
        (4, 1, "out_of_bounds", "wrote byte offset 84 of z"),
        (5, 16, "crashed", "wrote address 0x10, which is in no tensor"),
        (6, 0, "crashed", "called __assert_fail"),
        (7, 0, "crashed", "an instruction that the emulator does not know"),
    ],
)
def test_a_fault_is_named_with_its_line(emulator, check_add, fault, offset, outcome, words):
    result = check_add(FAULTS, emulator, values=[21, fault, offset])
    assert (result.outcome, result.emulated) == (outcome, True), result.message
    assert words in result.message
    assert f"at faults.c:{10 + fault}" in result.message


@pytest.mark.parametrize(("fault", "offset"), [(0, 83), (0, 0), (2, 68), (3, 0)])
def test_the_outermost_bytes_may_be_read(emulator, check_add, fault, offset):
    assert check_add(FAULTS, emulator, values=[21, fault, offset]).outcome == "passed"


@pytest.mark.parametrize(
    ("fault", "offset", "outcome"),
    [(0, 88, "passed"), (0, 89, "out_of_bounds"), (1, 84, "out_of_bounds")],
)
def test_overread_admits_just_so_many_reads(emulator, check_add, fault, offset, outcome):
    result = check_add(FAULTS, emulator, values=[21, fault, offset], facts={"overread": 5})
    assert result.outcome == outcome, result.message


@pytest.mark.parametrize(
    ("offset", "inside"),
    [(11, True), (12, False), (15, False), (16, True), (27, True), (32, False), (48, True)],
)
def test_padding_between_rows_and_planes_is_outside(emulator, check, offset, inside):
    def add(device, op, x, y, z):
        device.launch(FAULTS, "add", args=[x, y, z, 0, 0, offset])
        z.write(x.read() + y.read())

    case = "elementwise shape=2x2x3+2x2x3 dtype=F32 kind=add memory_pad=0x1x0x1"
    result = check(add, emulator, case, strided=True)
    assert result.outcome == ("passed" if inside else "out_of_bounds")
    assert inside or "in a gap between its elements" in result.message


@pytest.mark.parametrize(
    ("fault", "offset", "outcome"),
    [(0, 84, "passed"), (0, 70000, "out_of_bounds"), (5, 16, "crashed"), (6, 0, "crashed")],
)
def test_measuring_branches_checks_only_pages(emulator, fault, offset, outcome):
    @kp.kernel(kp.Elementwise, backend=emulator)
    def add(device, op, x, y, z):
        device.launch(FAULTS, "add", args=[x, y, z, z.size, fault, offset])

    case = kp.Case.parse("elementwise shape=21+21 dtype=F32 kind=add")
    with Probe(emulator, add, None) as probe:
        probe.launches = True
        assert probe.attempt(case, [np.zeros(21, np.float32)] * 3, timeout=30) == outcome
    reached = {
        n for branch in probe.seen.reached if branch.file == "faults.c" for n in branch.lines
    }
    assert reached & set(range(10, 19)) == {10 + fault}


def test_a_hang_costs_one_check(emulator, check_add):
    assert check_add(FAULTS, emulator, values=[21, 0, 0]).outcome == "passed"  # so it is built

    @kp.kernel(kp.Elementwise, backend=emulator)
    def hangs(device, op, x, y, z):
        device.launch(FAULTS, "add", args=[x, y, z, z.size, 8, 0])

    case = "elementwise shape=1+1 dtype=F32 kind=add"
    assert [result.outcome for result in kp.check(hangs, cases=[case], timeout=0.5)] == [
        "timed_out"
    ]
    assert check_add(FAULTS, emulator, values=[21, 0, 0]).outcome == "passed"


def test_a_larger_case_gets_the_time_that_emulating_it_takes(emulator):
    @kp.kernel(kp.Elementwise, backend=emulator)
    def slow(device, op, x, y, z):
        time.sleep(1)
        device.launch(FAULTS, "add", args=[x, y, z, z.size, 0, 0])

    case = "elementwise shape=20000+20000 dtype=F32 kind=add"
    assert [result.outcome for result in kp.check(slow, cases=[case], timeout=0.3)] == ["passed"]


def test_a_large_case_is_reported_as_not_run(emulator, check):
    case = "elementwise shape=100001+100001 dtype=F32 kind=add"
    result = check(lambda device, op, x, y, z: None, emulator, case)
    assert result.outcome == "unsupported"
    assert "too large" in result.message


DEPTHWISE = kp.Source("""#include <arm_neon.h>
void unfold(const char *image, char *out, int planes, int height, int width, int size, int bytes) {
    for (int p = 0; p < planes; p++)
        for (int y = 0; y + size <= height; y++)
            for (int x = 0; x + size <= width; x++) {
                MOVED *row = (MOVED *)out;
                for (int tap = 0; tap < size * size; tap++) {
                    int cell = (p * height + y + tap / size) * width + x + tap % size;
                    *row++ = *(const MOVED *)(image + cell * bytes);
                }
                out += size * size * bytes;
            }
}""")


@pytest.mark.parametrize(
    ("dtype", "moved", "outcome"),
    [("F32", "float", "passed"), ("F16", "float16_t", "passed"), ("F16", "float", "out_of_bounds")],
)
def test_depthwise_im2col_that_moves_f16_as_floats(emulator, check, dtype, moved, outcome):
    def unfold(device, op, image, out):
        batch, channels, height, width = image.shape
        args = [image, out, batch * channels, height, width, op.kernel[0], image.dtype.itemsize]
        device.launch(DEPTHWISE, "unfold", args=args, defines={"MOVED": moved})

    result = check(unfold, emulator, f"depthwise_im2col shape=1x2x4x5 dtype={dtype} kernel=3")
    assert result.outcome == outcome, result.message

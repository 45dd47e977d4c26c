"""Run by `make huge` only, since it takes minutes and gigabytes."""

import kernelproof as kp

SOURCE = """
#include <stdint.h>
void sub(const uint8_t *a, const uint8_t *b, uint8_t *dst,
         int rows, int width, int a_step, int b_step) {
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < width; x++) {
            int index = (unsigned)y * width + x;
            if (index >= 0) dst[index] = a[a_step ? y : x] - b[b_step ? y : x];
        }
}
"""


def is_outer(op, a, b, dst):
    return len(dst.shape) == 2 and {a.shape, b.shape} == {(dst.shape[0], 1), (1, dst.shape[1])}


def test_huge_tier_catches_a_32_bit_index():
    when = {"kind": "sub", "overflow": "wrap"}

    @kp.kernel(kp.Elementwise, backend="simd", dtypes=["U8"], when=when, where=is_outer)
    def narrow_index(device, op, a, b, dst):
        column = dst.shape[0], 1
        args = [a, b, dst, *dst.shape, a.shape == column, b.shape == column]
        device.launch(kp.Source(SOURCE), "sub", args=args)

    assert kp.check(narrow_index, tier="smoke").passed
    (finding,) = kp.check(narrow_index, tier="huge").findings
    assert finding.outcome == "unwritten"
    assert "2^31" in finding.diagnosis[0]

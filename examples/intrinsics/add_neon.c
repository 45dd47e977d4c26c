#include <arm_neon.h>
#include <stddef.h>

void add_saturating(const uint8_t *a, const uint8_t *b, uint8_t *sum, size_t count) {
    size_t i = 0;
    for (; i + 16 <= count; i += 16)
        vst1q_u8(sum + i, vqaddq_u8(vld1q_u8(a + i), vld1q_u8(b + i)));
    for (; i < count; i++)
        sum[i] = vqaddb_u8(a[i], b[i]);
}

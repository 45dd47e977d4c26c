// From blocks to floats. A work item is one block.
#include "blocks.h"
#include "runs.h"

enum operand { X, OUT };

struct job {
    const char *x;
    char *out;
    enum block_type from;
    enum type to;
    int64_t blocks; // in a row
};

INLINE vfloat scale_of(enum block_type from, const char *block) {
    if (from == MXFP4) return halved_powers(splat_int((uint8_t)*block));
    uint16_t half;
    memcpy(&half, block, sizeof half);
    return widen_f16((vbytes)splat_int(half * 0x10001u));
}

INLINE void dequantize_block(enum block_type from, enum type to, const char *block, char *out) {
    vfloat scale = scale_of(from, block);
    const char *codes = block + scale_bytes(from);
    const int count = LANES < HALF ? LANES : HALF;
#pragma GCC unroll 8
    for (int i = 0; i < BLOCK; i += count) {
        vbytes levels = load_elements(1, codes, from == Q8_0 ? i : i % HALF, count);
        if (from != Q8_0) levels = (vbytes)levels_of(from, i < HALF ? levels & 15 : levels >> 4);
        store_real(to, (struct tensor){out}, i, to_float(widen_s8(levels)) * scale, count);
    }
}

INLINE void dequantize_run(enum type to, struct job job, const char *x, char *out, int64_t blocks) {
    for (int64_t i = 0; i < blocks; i++)
        WITH_BLOCK_TYPE(job.from, dequantize_block, to, x + i * block_bytes(job.from),
                        out + i * BLOCK * size_of(to));
}

void dequantize_blocks(struct job job, const struct axis *rows, int64_t begin, int64_t end) {
    while (begin < end) {
        struct offsets row = locate(rows, begin / job.blocks);
        int64_t first = begin % job.blocks, count = min(job.blocks - first, end - begin);
        const char *x = job.x + row.of[X] + first * block_bytes(job.from);
        char *out = job.out + (row.of[OUT] + first * BLOCK) * size_of(job.to);
        WITH_FLOAT_TYPE(job.to, dequantize_run, job, x, out, count);
        begin += count;
    }
}

// Rotary position embedding. A work item is one row.
#include "floats.h"

// Strides along b, h and s.
struct rows {
    struct tensor tensor;
    int64_t item, head, position;
};

struct job {
    struct rows x, cos, sin, out;
    enum type type;
    int32_t interleaved;
    int64_t heads, positions, width, pairs;
};

struct starts {
    int64_t x, cos, sin, out;
};

INLINE int64_t start_of(struct rows rows, struct job job, int64_t row) {
    int64_t head = row / job.positions;
    return head / job.heads * rows.item + head % job.heads * rows.head +
           row % job.positions * rows.position;
}

INLINE void rotate_halves(enum type type, struct job job, struct starts at) {
    for (int64_t i = 0; i < job.pairs; i += LANES) {
        int64_t count = min(LANES, job.pairs - i);
        vfloat x1 = load_real(type, job.x.tensor, at.x + i, count);
        vfloat x2 = load_real(type, job.x.tensor, at.x + job.pairs + i, count);
        vfloat cos = load_real(type, job.cos.tensor, at.cos + i, count);
        vfloat sin = load_real(type, job.sin.tensor, at.sin + i, count);
        store_real(type, job.out.tensor, at.out + i, x1 * cos - x2 * sin, count);
        store_real(type, job.out.tensor, at.out + job.pairs + i, x2 * cos + x1 * sin, count);
    }
}

INLINE void rotate_neighbours(enum type type, struct job job, struct starts at) {
    for (int64_t i = 0; i < job.pairs; i += LANES / 2) {
        int64_t count = min(LANES / 2, job.pairs - i);
        vfloat x = load_real(type, job.x.tensor, at.x + 2 * i, 2 * count);
        vfloat cos = load_real(type, job.cos.tensor, at.cos + i, count);
        vfloat sin = load_real(type, job.sin.tensor, at.sin + i, count);
        vfloat partner, cos_twice, sin_twice;
#pragma GCC unroll 64
        for (int lane = 0; lane < LANES; lane++) {
            partner[lane] = x[lane ^ 1];
            cos_twice[lane] = cos[lane / 2];
            sin_twice[lane] = sin[lane / 2];
        }
        partner = select_float((lane_numbers() & 1) == 0, -partner, partner);
        vfloat y = x * cos_twice + partner * sin_twice;
        store_real(type, job.out.tensor, at.out + 2 * i, y, 2 * count);
    }
}

INLINE void rotate_rows(enum type type, struct job job, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++) {
        struct starts at = {start_of(job.x, job, row), start_of(job.cos, job, row),
                            start_of(job.sin, job, row), start_of(job.out, job, row)};
        if (job.interleaved)
            rotate_neighbours(type, job, at);
        else
            rotate_halves(type, job, at);
        int64_t size = size_of(type), rest = 2 * job.pairs;
        copy_bytes(job.out.tensor.data + (at.out + rest) * size,
                   job.x.tensor.data + (at.x + rest) * size, (job.width - rest) * size);
    }
}

void rope(struct job job, int64_t begin, int64_t end) {
    WITH_FLOAT_TYPE(job.type, rotate_rows, job, begin, end);
}

// Rotary position embedding. A work item is one row.
#include "floats.h"
#include "quads.h"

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
    bool stream;
};

// One row of each tensor.
struct row {
    struct tensor x, cos, sin, out;
};

INLINE void rotate_vector(enum type type, struct row row, int64_t pairs, int64_t i, int64_t count,
                          bool stream) {
    vfloat x1 = load_real(type, row.x, i, count), x2 = load_real(type, row.x, pairs + i, count);
    vfloat cos = load_real(type, row.cos, i, count), sin = load_real(type, row.sin, i, count);
    vfloat y1 = x1 * cos - x2 * sin, y2 = x2 * cos + x1 * sin;
    if (stream) {
        stream_real(type, row.out, i, y1);
        stream_real(type, row.out, pairs + i, y2);
    } else {
        store_real(type, row.out, i, y1, count);
        store_real(type, row.out, pairs + i, y2, count);
    }
}

INLINE void rotate_halves(enum type type, struct job job, struct row row) {
    bool in_lines = ((uintptr_t)row.out.data | job.pairs * size_of(type)) % CACHE_LINE == 0;
    if (CAN_STREAM && job.stream && in_lines)
        for (int64_t i = 0; i < job.pairs; i += LANES)
            rotate_vector(type, row, job.pairs, i, LANES, true);
    else
        for (int64_t i = 0; i < job.pairs; i += LANES)
            rotate_vector(type, row, job.pairs, i, min(LANES, job.pairs - i), false);
}

INLINE void rotate_neighbours(enum type type, struct job job, struct row row) {
    for (int64_t i = 0; i < job.pairs; i += LANES / 2) {
        int64_t count = min(LANES / 2, job.pairs - i);
        vfloat x = load_real(type, row.x, 2 * i, 2 * count);
        vfloat cos = load_real(type, row.cos, i, count);
        vfloat sin = load_real(type, row.sin, i, count);
        vfloat partner, cos_twice, sin_twice;
#pragma GCC unroll 64
        for (int lane = 0; lane < LANES; lane++) {
            partner[lane] = x[lane ^ 1];
            cos_twice[lane] = cos[lane / 2];
            sin_twice[lane] = sin[lane / 2];
        }
        partner = select_float((lane_numbers() & 1) == 0, -partner, partner);
        vfloat y = x * cos_twice + partner * sin_twice;
        store_real(type, row.out, 2 * i, y, 2 * count);
    }
}

INLINE struct tensor row_at(enum type type, struct rows rows, int64_t b, int64_t h, int64_t s) {
    return from_element(type, rows.tensor, b * rows.item + h * rows.head + s * rows.position);
}

INLINE void rotate_rows(enum type type, struct job job, int64_t begin, int64_t end) {
    int64_t size = size_of(type), rotated = 2 * job.pairs * size;
    for (int64_t head = begin / job.positions; head * job.positions < end; head++) {
        int64_t b = head / job.heads, h = head % job.heads, start = head * job.positions;
        for (int64_t s = max(begin - start, 0); s < min(end - start, job.positions); s++) {
            struct row row = {row_at(type, job.x, b, h, s), row_at(type, job.cos, b, h, s),
                              row_at(type, job.sin, b, h, s), row_at(type, job.out, b, h, s)};
            read_ahead(row.x.data, job.width * size);
            if (job.interleaved)
                rotate_neighbours(type, job, row);
            else
                rotate_halves(type, job, row);
            if (rotated < job.width * size)
                copy_bytes(row.out.data + rotated, row.x.data + rotated,
                           job.width * size - rotated);
        }
    }
}

void rope(struct job job, int64_t begin, int64_t end) {
    WITH_FLOAT_TYPE(job.type, rotate_rows, job, begin, end);
    end_stream();
}

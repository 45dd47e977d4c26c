// NHWC pooling of one TYPE, with channels in the lanes. A work item is one output row of one image.
#include "pooling.h"

enum { BLOCK = 2048 }; // channels pooled at a time, so that their totals stay in the first cache

// Reads each cell's channels in order, which the prefetcher can follow however large the window is.
INLINE void pool_block(enum kind kind, struct job job, int64_t from, int64_t to, int64_t channels,
                       struct cells rows, struct cells columns, float divisor) {
    vfloat totals[BLOCK / LANES];
    for (int64_t c = 0; c < channels; c += LANES) totals[c / LANES] = splat(neutral(kind));
    for (int64_t y = rows.first; y < rows.end; y++) {
        for (int64_t x = columns.first; x < columns.end; x++) {
            int64_t cell = from + y * job.in.row + x * job.in.column;
            vfloat *total = totals;
            for (int64_t c = 0; c < channels; c += LANES, total++) {
                vfloat value = load_real(TYPE, job.image, cell + c, min(LANES, channels - c));

                prefetch(job.image.data + (cell + c) * size_of(TYPE) + AHEAD_BYTES, 1);
                *total = joined(kind, *total, term_of(kind, value));
            }
        }
    }
    for (int64_t c = 0; c < channels; c += LANES) {
        vfloat result =
            activated(job.activation, finished(kind, totals[c / LANES], splat(1 / divisor)));
        store_real(TYPE, job.pooled, to + c, result, min(LANES, channels - c));
    }
}

INLINE void pool_row(enum kind kind, struct job job, int64_t n, int64_t y) {
    for (int64_t x = 0; x < job.across.positions; x++) {
        int64_t to = n * job.out.batch + y * job.out.row + x * job.out.column;
        float divisor =
            counted(job.down, y, job.exclude_padding) * counted(job.across, x, job.exclude_padding);
        for (int64_t c = 0; c < job.channels; c += BLOCK)
            pool_block(kind, job, n * job.in.batch + c, to + c, min(BLOCK, job.channels - c),
                       cells_at(job.down, y), cells_at(job.across, x), divisor);
    }
}

void nhwc(struct job job, int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; item++)
        FOR_KIND(pool_row, job, item / job.down.positions, item % job.down.positions);
}

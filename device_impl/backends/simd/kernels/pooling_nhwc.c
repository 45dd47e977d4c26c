// NHWC pooling, with channels in the lanes. A work item is one output row of one image.
#include "pooling.h"

enum { BLOCK = 2048 }; // channels pooled at a time, so that their totals stay in the first cache

// The cells of a window's column are read side by side, which memory serves faster than one stream.
INLINE void pool_block(const struct job *job, int64_t from, int64_t to, int64_t channels,
                       struct cells rows, struct cells columns, float divisor) {
    _Alignas(VECTOR_BYTES) float line[BLOCK + LANES];
    int size = size_of(job->type);
    struct reach r = {.length = channels,
                      .cells = rows.end - rows.first,
                      .stride = job->in.row,
                      .lines = 1,
                      .ahead = NEAR_AHEAD};
    for (int64_t x = columns.first; x < columns.end; x++) {
        r.from = from + rows.first * job->in.row + x * job->in.column;
        pool_into_lines(job, r, line, x > columns.first);
    }
    for (int64_t c = 0; c < channels; c += LANES)
        store_floats(line + c, finished(job->kind, load_floats(line + c), splat(1 / divisor)));
    store_line(job, job->pooled.data + to * size, line, channels);
}

void nhwc(const struct job *job, int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; item++) {
        int64_t n = item / job->down.positions, y = item % job->down.positions;
        for (int64_t x = 0; x < job->across.positions; x++) {
            int64_t to = n * job->out.batch + y * job->out.row + x * job->out.column;
            float divisor = counted(job->down, y, job->exclude_padding) *
                            counted(job->across, x, job->exclude_padding);
            for (int64_t c = 0; c < job->channels; c += BLOCK)
                pool_block(job, n * job->in.batch + c, to + c, min(BLOCK, job->channels - c),
                           cells_at(job->down, y), cells_at(job->across, x), divisor);
        }
    }
}

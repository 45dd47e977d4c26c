// NCHW pooling of one TYPE. A work item is one output row of one plane.
#include "pooling.h"

enum { TILE = 256, WIDEST_KERNEL = 64, LONGEST_STRIDE = 4 };
enum { LINES = 4, LINE_FLOATS = (TILE + LANES) * LONGEST_STRIDE + WIDEST_KERNEL + LANES };

INLINE int64_t plane_start(struct strides s, int64_t channels, int64_t plane) {
    return plane / channels * s.batch + plane % channels * s.channel;
}

// Up to TILE output columns. Each of their rows is pooled down into a line, then across that.
struct tile {
    int64_t left, count;
    int64_t first_cell, cells, margin; // the image's columns, and where they start in a line
    float (*lines)[LINE_FLOATS];       // outside the image they stay neutral
    float *widths;                     // what each column's windows count
    float height, *reciprocals;        // of the divisors in a row whose windows are so high
};

INLINE vfloat pool_down(enum kind kind, struct job job, int64_t from, int64_t rows, int64_t count) {
    vfloat total = term_of(kind, load_real(TYPE, job.image, from, count));
#pragma GCC unroll 2
    for (int64_t y = 1; y < rows; y++)
        total = joined(kind, total,
                       term_of(kind, load_real(TYPE, job.image, from + y * job.in.row, count)));
    return total;
}

INLINE void fill_line(enum kind kind, struct job job, float *line, int64_t from, int64_t rows,
                      int64_t cells) {
    int64_t x = 0, rest = cells % LANES;
    for (; x < cells - rest; x += LANES) {
        for (int64_t y = max(rows - 2, 0); y < rows; y++)
            prefetch(job.image.data + (from + y * job.in.row + x) * size_of(TYPE) + AHEAD_BYTES, 1);
        store_floats(line + x, pool_down(kind, job, from + x, rows, LANES));
    }
    if (rest)
        store_floats(line + x,
                     first_lanes(pool_down(kind, job, from + x, rows, rest), rest, neutral(kind)));
}

INLINE vfloat load_strided(const float *from, int64_t stride) {
    if (stride == 1) return load_floats(from);
    if (stride == 2) return even_lanes(load_floats(from), load_floats(from + LANES));
    vfloat v;
    for (int lane = 0; lane < LANES; lane++) v[lane] = from[lane * stride];
    return v;
}

INLINE void pool_across(enum kind kind, struct job job, struct tile tile, const float *line,
                        int64_t to, int64_t kernel, int64_t stride) {
    for (int64_t x = 0; x < tile.count; x += LANES, line += LANES * stride) {
        vfloat total = load_strided(line, stride);
#pragma GCC unroll 2
        for (int64_t kx = 1; kx < kernel; kx++)
            total = joined(kind, total, load_strided(line + kx, stride));
        vfloat result = finished(kind, total, load_floats(tile.reciprocals + x));
        store_real(TYPE, job.pooled, to + x, activated(job.activation, result),
                   min(LANES, tile.count - x));
    }
}

// The commonest sizes are passed on as constants, here and in finish_row.
INLINE void start_row(enum kind kind, struct job job, struct tile tile, int64_t from, uint64_t y) {
    struct cells rows = cells_at(job.down, y);
    float *line = tile.lines[y % LINES] + tile.margin;
    from += rows.first * job.in.row + tile.first_cell;
    if (rows.end - rows.first == 3) return fill_line(kind, job, line, from, 3, tile.cells);
    fill_line(kind, job, line, from, rows.end - rows.first, tile.cells);
}

INLINE void finish_row(enum kind kind, struct job job, struct tile *tile, int64_t to, uint64_t y) {
    float height = counted(job.down, y, job.exclude_padding);
    if (kind != MAX && height != tile->height) {
        tile->height = height;
        for (int64_t x = 0; x < tile->count; x += LANES)
            store_floats(tile->reciprocals + x, 1 / (height * load_floats(tile->widths + x)));
    }
    const float *line = tile->lines[y % LINES];
    int64_t kernel = job.across.kernel, stride = job.across.stride;
    to += y * job.out.row + tile->left;
    if (kernel == 3 && stride == 1) return pool_across(kind, job, *tile, line, to, 3, 1);
    if (kernel == 3 && stride == 2) return pool_across(kind, job, *tile, line, to, 3, 2);
    pool_across(kind, job, *tile, line, to, kernel, stride);
}

// A row is finished two rows after its start, since a load waits for fresh stores that it
// straddles.
INLINE void pool_tile(enum kind kind, struct job job, struct tile tile, int64_t begin,
                      int64_t end) {
    int64_t rows = job.down.positions;
    for (int64_t plane = begin / rows; plane * rows < end; plane++) {
        int64_t from = plane_start(job.in, job.channels, plane);
        int64_t to = plane_start(job.out, job.channels, plane);
        int64_t top = max(begin - plane * rows, 0), bottom = min(end - plane * rows, rows);
        for (int64_t y = top; y < bottom + 2; y++) {
            if (y < bottom) start_row(kind, job, tile, from, y);
            if (y >= top + 2) finish_row(kind, job, &tile, to, y - 2);
        }
    }
}

// Neighbouring outputs in the lanes. The window is within WIDEST_KERNEL and LONGEST_STRIDE.
void nchw_rows(struct job job, int64_t begin, int64_t end) {
    struct slide across = job.across;
    float lines[LINES][LINE_FLOATS], widths[TILE] = {0}, reciprocals[TILE];
    for (int64_t left = 0; left < across.positions; left += TILE) {
        struct tile tile = {left, min(TILE, across.positions - left), .lines = lines,
                            .widths = widths, .reciprocals = reciprocals};
        tile.first_cell = cells_at(across, left).first;
        tile.cells = cells_at(across, left + tile.count - 1).end - tile.first_cell;
        tile.margin = max(across.before - left * across.stride, 0);
        for (int64_t x = 0; x < tile.count; x++)
            widths[x] = counted(across, left + x, job.exclude_padding);
        for (int line = 0; line < LINES; line++)
            for (int64_t x = 0; x < (tile.count + LANES) * across.stride + across.kernel;
                 x += LANES)
                store_floats(lines[line] + x, splat(neutral(job.kind)));
        FOR_KIND(pool_tile, job, tile, begin, end);
    }
}

INLINE vfloat pool_window(struct job job, int64_t from, struct cells rows, struct cells columns) {
    vfloat totals = splat(neutral(job.kind)), total = totals;
    for (int64_t y = rows.first; y < rows.end; y++) {
        for (int64_t x = columns.first; x < columns.end; x += LANES) {
            int64_t count = min(LANES, columns.end - x);
            vfloat term =
                term_of(job.kind, load_real(TYPE, job.image, from + y * job.in.row + x, count));
            totals = joined(job.kind, totals, first_lanes(term, count, neutral(job.kind)));
        }
    }
    for (int lane = 0; lane < LANES; lane++) total = joined(job.kind, total, splat(totals[lane]));
    return total;
}

// One window's cells in the lanes, for global pooling and other large windows.
void nchw_windows(struct job job, int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; item++) {
        int64_t plane = item / job.down.positions, y = item % job.down.positions;
        int64_t from = plane_start(job.in, job.channels, plane);
        int64_t to = plane_start(job.out, job.channels, plane) + y * job.out.row;
        for (int64_t x = 0; x < job.across.positions; x++) {
            vfloat total = pool_window(job, from, cells_at(job.down, y), cells_at(job.across, x));
            float divisor = counted(job.down, y, job.exclude_padding) *
                            counted(job.across, x, job.exclude_padding);
            vfloat result =
                activated(job.activation, finished(job.kind, total, splat(1 / divisor)));
            store_real(TYPE, job.pooled, to + x, result, 1);
        }
    }
}

// NCHW pooling of one TYPE. A work item is one output row of one plane.
#include "pooling.h"

enum { TILE = 256, WIDEST_KERNEL = 64, LONGEST_STRIDE = 4, LINES_FLOATS = 4096 };

INLINE int64_t plane_start(struct strides s, int64_t channels, int64_t plane) {
    return plane / channels * s.batch + plane % channels * s.channel;
}

// Pools `count` columns of the image down the window's rows, into a line.
INLINE void pool_down(enum kind kind, struct job job, float *line, int64_t from, struct cells rows,
                      int64_t count) {
    for (int64_t x = 0; x < count; x += LANES) {
        int64_t lanes = min(LANES, count - x);
        vfloat total = splat(neutral(kind));
        for (int64_t y = rows.first; y < rows.end; y++) {
            vfloat value = load_real(TYPE, job.image, from + y * job.in.row + x, lanes);
            total = joined(kind, total, term_of(kind, value));
        }
        store_floats(line + x, first_lanes(total, lanes, neutral(kind)));
    }
}

INLINE vfloat load_strided(const float *from, int64_t stride) {
    if (stride == 1) return load_floats(from);
    if (stride == 2) return even_lanes(load_floats(from), load_floats(from + LANES));
    vfloat v;
    for (int lane = 0; lane < LANES; lane++) v[lane] = from[lane * stride];
    return v;
}

// Pools a line across the window's columns, into `count` outputs.
INLINE void pool_across(enum kind kind, struct job job, const float *line, int64_t to, float height,
                        const float *widths, int64_t count) {
    for (int64_t x = 0; x < count; x += LANES) {
        const float *cells = line + x * job.across.stride;
        vfloat total = load_strided(cells, job.across.stride);
        for (int64_t kx = 1; kx < job.across.kernel; kx++)
            total = joined(kind, total, load_strided(cells + kx, job.across.stride));
        vfloat result = finished(kind, total, height * load_floats(widths + x));
        store_real(TYPE, job.pooled, to + x, activated(job.activation, result),
                   min(LANES, count - x));
    }
}

// Pools the output columns from `left` on, a band of rows at a time: all of the band down, then all
// of it across, since a load has to wait for fresh stores that it straddles. Cells of a line that
// lie outside the image stay neutral throughout.
INLINE void pool_tile(enum kind kind, struct job job, int64_t left, int64_t begin, int64_t end) {
    float lines[LINES_FLOATS], widths[TILE] = {0};
    int64_t count = min(TILE, job.across.positions - left);
    int64_t vectors =
        divide_up(count, LANES) * job.across.stride + divide_up(job.across.kernel, LANES) + 1;
    int64_t pitch = vectors * LANES, band = min(LINES_FLOATS / pitch, job.down.positions);
    for (int64_t i = 0; i < band * pitch; i += LANES) store_floats(lines + i, splat(neutral(kind)));
    for (int64_t x = 0; x < count; x++)
        widths[x] = counted(job.across, left + x, job.exclude_padding);
    int64_t first = cells_at(job.across, left).first;
    int64_t inside = cells_at(job.across, left + count - 1).end - first;
    int64_t margin = first - (left * job.across.stride - job.across.before);

    for (int64_t item = begin, rows; item < end; item += rows) {
        int64_t plane = item / job.down.positions, top = item % job.down.positions;
        int64_t from = plane_start(job.in, job.channels, plane) + first;
        int64_t to = plane_start(job.out, job.channels, plane) + top * job.out.row + left;
        rows = min(band, min(job.down.positions - top, end - item));
        for (int64_t y = 0; y < rows; y++)
            pool_down(kind, job, lines + y * pitch + margin, from, cells_at(job.down, top + y),
                      inside);
        for (int64_t y = 0; y < rows; y++)
            pool_across(kind, job, lines + y * pitch, to + y * job.out.row,
                        counted(job.down, top + y, job.exclude_padding), widths, count);
    }
}

// Neighbouring outputs in the lanes, for windows up to WIDEST_KERNEL and strides up to
// LONGEST_STRIDE.
void nchw_rows(struct job job, int64_t begin, int64_t end) {
    for (int64_t left = 0; left < job.across.positions; left += TILE)
        FOR_KIND(pool_tile, job, left, begin, end);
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
            vfloat result = activated(job.activation, finished(job.kind, total, splat(divisor)));
            store_real(TYPE, job.pooled, to + x, result, 1);
        }
    }
}

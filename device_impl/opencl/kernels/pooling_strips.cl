// Pooling with a small square window and one STRIDE. A work item makes a strip of ROWS outputs,
// one below another, and reduces only once the rows that their windows share. Its lanes are
// neighbouring channels in NHWC and neighbouring windows in NCHW.
#include "pools.h"

#define INPUT_ROWS ((ROWS - 1) * STRIDE + SIZE)

// In place of padding the nearest real cell is loaded, so no branch keeps loads from overlapping.
// That cell lies in the same window, where it cannot change a maximum.
static totals unless_padding(totals cells, bool real) {
#ifdef MAXIMUM
    return cells;
#else
    return real ? cells : (totals)NEUTRAL;
#endif
}

#if defined(NHWC) || LANES == 1

static totals cells_at(const global element *src, index_t row, index_t x, images in,
                       index_t readable, index_t count, pooling op) {
    index_t nearest = clamp(x, (index_t)0, in.width - 1);
    totals cells = term(load(src + (row + nearest * in.column_stride), count), op);
    return unless_padding(cells, x == nearest);
}

static floats counted_columns(index_t left, images in, window w, pooling op) {
    return counted(left, SIZE, in.width, w.pad_right, op);
}

#else

// How many lanes, STRIDE apart and starting at column x, lie left of a column.
static ints left_of_column(index_t x, index_t column) {
    return LANE_NUMBERS * STRIDE < (int)clamp(column - x, (index_t)0, (index_t)(LANES * STRIDE));
}

// Whole vectors may run over into the next row, but only within the first `readable` elements.
static totals cells_at(const global element *src, index_t row, index_t x, images in,
                       index_t readable, index_t count, pooling op) {
    elements cells;
    if (STRIDE <= 2 && row + x >= 0 && row + x + LANES * STRIDE <= readable) {
        cells = load_whole(src + (row + x));
        if (STRIDE == 2) cells = (elements)(cells.even, load_whole(src + (row + x + LANES)).even);
    } else {
        element lanes[LANES];
#pragma unroll 1
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] = src[row + clamp(x + lane * STRIDE, (index_t)0, in.width - 1)];
        cells = LOAD(lanes);
    }
    return left_of_column(x, in.width) && !left_of_column(x, 0) ? term(cells, op) : (totals)NEUTRAL;
}

static floats counted_columns(index_t left, images in, window w, pooling op) {
    index_t first = op.excludes_padding ? 0 : -w.pad_left;
    index_t end = op.excludes_padding ? in.width : in.width + w.pad_right;
    floats columns = 0.0f;
    for (int kx = 0; kx < SIZE; kx++)
        columns += left_of_column(left + kx, end) && !left_of_column(left + kx, first)
                       ? (floats)1.0f
                       : (floats)0.0f;
    return columns;
}

#endif

kernel void pool_strips(const global element *restrict src, global element *restrict dst, images in,
                        images out, window w, pooling op, index_t readable, axis channels,
                        axis strips, axis across, index_t items) {
    index_t item = get_global_id(0);
    if (item >= items) return;
#ifdef NHWC
    index_t channel = split_off(&item, channels) * LANES;
    index_t output_x = split_off(&item, across);
    index_t output_y = split_off(&item, strips) * ROWS;
    index_t count = out.channels - channel;
#else
    index_t output_x = split_off(&item, across) * LANES;
    index_t output_y = split_off(&item, strips) * ROWS;
    index_t channel = split_off(&item, channels);
    index_t count = out.width - output_x;
#endif
    index_t image = item, top = top_of(w, output_y), left = left_of(w, output_x);

    totals row_totals[INPUT_ROWS];
    for (int i = 0; i < INPUT_ROWS; i++) {
        index_t nearest = clamp(top + i, (index_t)0, in.height - 1);
        index_t row = offset_of(in, image, channel, nearest, 0);
        totals total = cells_at(src, row, left, in, readable, count, op);
        for (int kx = 1; kx < SIZE; kx++)
            total = combine(total, cells_at(src, row, left + kx, in, readable, count, op));
        row_totals[i] = unless_padding(total, top + i == nearest);
    }

    floats columns = counted_columns(left, in, w, op);
    dst += offset_of(out, image, channel, output_y, output_x);
    for (int i = 0; i < ROWS && output_y + i < out.height; i++) {
        totals total = row_totals[i * STRIDE];
        for (int ky = 1; ky < SIZE; ky++)
            total = combine(total, row_totals[i * STRIDE + ky]);
        floats cells = columns * counted(top + i * STRIDE, SIZE, in.height, w.pad_bottom, op);
        store(from_real(result(total, cells, op), op.dst), dst + i * out.row_stride, count);
    }
}

// Maximum or average pooling with a small square window and one STRIDE. A work item makes a strip
// of ROWS outputs, one below another, and reduces only once the rows that their windows share. Its
// lanes are neighbouring channels in NHWC and neighbouring windows in NCHW.
#include "pools.h"

#define INPUT_ROWS ((ROWS - 1) * STRIDE + SIZE)

// Loading column by column puts all rows on their way from memory before the first is waited for.
// For vectors, that would take too many registers.
#define BY_COLUMNS (LANES == 1 && KIND == MAXIMUM)

// Where the nearest real cell is loaded in place of padding, no branch keeps loads from
// overlapping. That cell lies in the same window, where it cannot change a maximum.
static totals unless_padding(totals cells, bool real) {
    return KIND == MAXIMUM || real ? cells : (totals)0;
}

#if defined(NHWC) || LANES == 1

#define LANE_COLUMNS(x) (x)

static totals cells_at(const global element *src, index_t row, index_t x, images in,
                       index_t readable, index_t count, pooling op) {
#if LANES == 1 && KIND == AVERAGE // a single cell is cheaper to skip than to load and drop
    return within(x, in.width) ? term((src + row)[x], op) : 0.0f;
#else
    index_t nearest = clamp(x, (index_t)0, in.width - 1);
    totals cells = term(load(src + (row + nearest * in.column_stride), count), op);
    return unless_padding(cells, x == nearest);
#endif
}

#else

#define LANE_COLUMNS(x) ((x) + CONVERT(INDEX, LANE_NUMBERS) * STRIDE)

static RARE elements gather_columns(const global element *row, index_t x, index_t width) {
    element lanes[LANES];
    for (int lane = 0; lane < LANES; lane++, x += STRIDE)
        lanes[lane] = within(x, width) ? row[x] : 0;
    return LOAD(lanes);
}

// Whole vectors may run over into the next row, but only within the first `readable` elements.
static elements load_columns(const global element *src, index_t row, index_t x, index_t width,
                             index_t readable) {
    if (row + x < 0 || row + x + LANES * STRIDE > readable)
        return gather_columns(src + row, x, width);
    elements low = load_whole(src + row + x);
    return STRIDE == 1 ? low : (elements)(low.even, load_whole(src + row + x + LANES).even);
}

static totals cells_at(const global element *src, index_t row, index_t x, images in,
                       index_t readable, index_t count, pooling op) {
    coordinates real = LANE_COLUMNS(x) >= 0 && LANE_COLUMNS(x) < in.width;
    totals cells = term(load_columns(src, row, x, in.width, readable), op);
#ifdef OF_CODES
    return CONVERT(char, real) ? cells : neutral(op);
#else
    return CONVERT(int, real) ? cells : neutral(op);
#endif
}

#endif

static elements pooled(totals total, floats cells, pooling op) {
#ifdef OF_CODES
    if (op.src.scale == op.dst.scale && op.src.zero_point == op.dst.zero_point)
        return flipped(largest_code(total), op);
#endif
    return stored(result(total, cells, op), op);
}

kernel void pool_strips(const global element *restrict src, global element *restrict dst, images in,
                        images out, window w, area counted, pooling op, index_t readable,
                        axis channels, axis strips, axis across, index_t items) {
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
    UNROLLED(n, INPUT_ROWS * SIZE) {
        int i = BY_COLUMNS ? n % INPUT_ROWS : n / SIZE, kx = BY_COLUMNS ? n / INPUT_ROWS : n % SIZE;
        index_t nearest = clamp(top + i, (index_t)0, in.height - 1);
        index_t row = offset_of(in, image, channel, nearest, 0);
        totals total = cells_at(src, row, left + kx, in, readable, count, op);
        if (kx > 0) total = combine(row_totals[i], total, op);
        row_totals[i] = kx == SIZE - 1 ? unless_padding(total, top + i == nearest) : total;
    }

    floats columns = overlap(LANE_COLUMNS(left), SIZE, counted.left, counted.right);
    index_t at = offset_of(out, image, channel, output_y, output_x);
    UNROLLED(i, ROWS) {
        totals total = row_totals[i * STRIDE];
        UNROLLED(ky, SIZE - 1) total = combine(total, row_totals[i * STRIDE + ky + 1], op);
        floats rows = overlap(top + i * STRIDE, SIZE, counted.top, counted.bottom);
        elements values = pooled(total, columns * rows, op);
        if (output_y + i < out.height) store(values, dst + (at + i * out.row_stride), count);
    }
}

// Lays the rows of two inputs side by side, one vector of the output for each work item. Taking
// two at once saves memory traffic: where they meet, a cache line is written once and in full.
#include "rows.h"
#include "vectors.h"

#ifdef REQUANTIZE
#include "reals.h"
#endif

typedef struct {
    index_t first, both;
} widths;

// The vector at a column of the joined row.
static elements load_joined(const global element *first, const global element *second, widths width,
                            index_t column) {
#if ALIGNED_LOADS
    return load(column < width.first ? first + column : second + (column - width.first), LANES);
#else
    if (column + LANES <= width.first) return load_whole(first + column);
    if (column >= width.first) return load(second + (column - width.first), width.both - column);
    element lanes[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        index_t at = min(column + lane, width.both - 1);
        lanes[lane] = at < width.first ? first[at] : second[at - width.first];
    }
    return LOAD(lanes);
#endif
}

kernel void concatenate(const global element *first, const global element *second,
                        global element *dst, index_t dst_offset, rows layout, widths width,
#ifdef REQUANTIZE
                        quantization first_q, quantization second_q, quantization dst_q,
#endif
                        axis vectors, index_t items) {
    index_t item = get_global_id(0);
    if (item >= items) return;
    index_t column = split_off(&item, vectors) * LANES;
    offsets row = row_start(layout, item);

    elements values = load_joined(first + row.first, second + row.second, width, column);
#ifdef REQUANTIZE
#if ALIGNED_LOADS
    floats reals = to_real(values, column < width.first ? first_q : second_q);
#else
    ints in_first = LANE_NUMBERS < (int)clamp(width.first - column, (index_t)0, (index_t)LANES);
    floats reals = in_first ? to_real(values, first_q) : to_real(values, second_q);
#endif
    values = from_real(reals, dst_q);
#endif
    store(values, dst + dst_offset + row.dst + column, width.both - column);
}

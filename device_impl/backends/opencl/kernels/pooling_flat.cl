// 3x3 pooling that keeps the shape of dense NCHW images, for GPUs. All rows are taken as one long
// line, so that a work item moves whole, aligned vectors whatever the width is.
#include "pools.h"

// A work group reduces so many vectors along their rows. The first and last `margin` of them only
// serve as the rows above and below the others.
#define SPAN (BATCH * GROUP_SIZE)

// Each lane has a row of its own here, so that neighbouring work items use different banks.
typedef float row_totals[LANES][SPAN];

static totals totals_from(local row_totals kept, uint vector, uint further_lanes) {
    float lanes[LANES];
    UNROLLED(i, LANES) {
        uint lane = further_lanes + i;
        lanes[i] = kept[lane % LANES][vector + lane / LANES];
    }
    return LOAD(lanes);
}

static totals of_three(totals before, ints has_before, totals own, totals after, ints has_after,
                       pooling op) {
    totals total = combine(has_before ? before : neutral(op), own, op);
    return combine(total, has_after ? after : neutral(op), op);
}

// `padding` is 1 if padding counts in an average, and else 0.
static floats cells_of(ints has_before, ints has_after, floats padding) {
    return 1 + (has_before ? 1 : padding) + (has_after ? 1 : padding);
}

kernel void pool_flat(const global element *restrict src, global element *restrict dst, pooling op,
                      float padding, axis width, axis height, int margin, index_t size) {
    local row_totals kept;
    int item = get_local_id(0), columns = width.extent;
    index_t first = (index_t)get_group_id(0) * (SPAN - 2 * margin) - margin;

    element cells[BATCH][LANES + 2];
    index_t at[BATCH];
    UNROLLED(b, BATCH) {
        at[b] = clamp((first + b * GROUP_SIZE + item) * LANES, (index_t)0, size - LANES);
        STORE(load(src + at[b], LANES), cells[b] + 1);
        cells[b][0] = src[max(at[b] - 1, (index_t)0)];
        cells[b][LANES + 1] = src[min(at[b] + LANES, size - 1)];
    }

    totals own[BATCH];
    floats counted[BATCH];
    ints has_above[BATCH], has_below[BATCH];
    UNROLLED(b, BATCH) {
        index_t position = at[b];
        ints x = (int)split_off(&position, width) + LANE_NUMBERS;
        index_t y = split_off(&position, height), last = height.extent - 1;
        ints wraps = x >= columns; // into the next row, which may start the next image
        has_above[b] = wraps ? (ints) - (y != last) : (ints) - (y != 0);
        has_below[b] = wraps ? (ints) - (y + 1 != last && last != 0) : (ints) - (y != last);
        x = wraps ? x - columns : x;

        ints has_left = x > 0, has_right = x < columns - 1;
        totals left = term(LOAD(cells[b]), op), right = term(LOAD(cells[b] + 2), op);
        own[b] = of_three(left, has_left, term(LOAD(cells[b] + 1), op), right, has_right, op);
        counted[b] = cells_of(has_left, has_right, padding);
        float lanes[LANES];
        STORE(own[b], lanes);
        UNROLLED(i, LANES) kept[i][b * GROUP_SIZE + item] = lanes[i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    UNROLLED(b, BATCH) {
        int vector = b * GROUP_SIZE + item;
        if (!within(vector - margin, SPAN - 2 * margin) || (first + vector) * LANES >= size)
            continue;
        totals above = totals_from(kept, vector - margin, margin * LANES - columns);
        totals below = totals_from(kept, vector, columns);
        totals total = of_three(above, has_above[b], own[b], below, has_below[b], op);
        floats count = counted[b] * cells_of(has_above[b], has_below[b], padding);
        store(stored(result(total, count, op), op), dst + at[b], LANES);
    }
}

// Sums, maxima and their places along one axis. A minimum is the maximum of the negated values.
// NaN counts as the largest value, and of equal values the first is taken.
#include "walk.h"
#include "lines.h"

typedef struct {
    int sums;
    int index_bytes; // 0 where the results are values
    float sign, divisor;
} reduction;

// In each lane the sum so far, or the largest value and its place.
typedef struct {
    floats values;
    ints places;
} partial;

static float neutral(reduction how) { return how.sums ? 0.0f : -INFINITY; }

static floats terms(reduction how, const global element *from, index_t count) {
    floats values = how.sign * to_real(load(from, count), (quantization){0});
    return lanes_below(count) ? values : (floats)neutral(how);
}

static partial continued(reduction how, partial so_far, floats values, ints places) {
    if (how.sums) return (partial){so_far.values + values, so_far.places};
    ints better = !(values <= so_far.values) && !isnan(so_far.values);
    return (partial){better ? values : so_far.values, better ? places : so_far.places};
}

static void store_results(reduction how, partial done, global void *dst, index_t at,
                          index_t count) {
    if (!how.index_bytes) {
        floats results = how.sign * done.values;
        if (how.divisor != 1.0f) results /= how.divisor;
        store(from_real(results, (quantization){0}), (global element *)dst + at, count);
        return;
    }
    int places[LANES];
    STORE(done.places, places);
    for (int lane = 0; lane < min(count, (index_t)LANES); lane++) {
        if (how.index_bytes == 8)
            ((global long *)dst)[at + lane] = places[lane];
        else
            ((global int *)dst)[at + lane] = places[lane];
    }
}

// Along an outer axis each lane has a line to itself, whose elements lie `stride` apart.
kernel void reduce_outer(const global element *src, global void *dst, reduction how, index_t length,
                         index_t stride, walk tensors) {
    FOR_EACH_VECTOR(at, tensors) {
        partial so_far = {(floats)neutral(how), (ints)0};
        for (index_t i = 0; i < length; i++)
            so_far = continued(how, so_far, terms(how, src + at.first + i * stride, at.count),
                               (ints)(int)i);
        store_results(how, so_far, dst, at.dst, at.count);
    }
}

typedef struct {
    float value;
    int place;
} part;

static part joined(part a, part b, int sums) {
    if (sums) return (part){a.value + b.value, 0};
    bool tied = a.value == b.value || (isnan(a.value) && isnan(b.value));
    return (tied ? b.place < a.place : isnan(b.value) || b.value > a.value) ? b : a;
}

#include "group.h"

// Along the innermost axis a work group shares one line.
kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
reduce_inner(const global element *src, global void *dst, reduction how, index_t length,
             rows layout) {
    local part parts[GROUP_PARTS];
    offsets row = row_start(layout, get_group_id(0));
    partial so_far = {(floats)neutral(how), (ints)0};
    FOR_EACH_BATCH(start, length) {
        floats x[BATCH];
        load_batch(x, src + row.first, start, length, (quantization){0}, how.sign * neutral(how));
        UNROLLED(i, BATCH)
        so_far = continued(how, so_far, how.sign * x[i], (ints)(int)(start + i * GAP));
    }

    float values[LANES];
    int places[LANES];
    STORE(so_far.values, values);
    STORE(so_far.places + LANE_NUMBERS, places);
    part lanes[LANES];
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = (part){values[lane], places[lane]};
    part all = of_group(lanes, parts, how.sums);
    if (get_local_id(0) == 0)
        store_results(how, (partial){(floats)all.value, (ints)all.place}, dst, row.dst, 1);
}

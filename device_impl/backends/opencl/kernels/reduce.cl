// Sums, maxima and their places along one axis. A minimum is the maximum of the negated values.
// NaN counts as the largest value, and of equal values the first is taken.
#include "walk.h"
#include "reals.h"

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
} candidate;

static candidate combined(reduction how, candidate a, candidate b) {
    if (how.sums) return (candidate){a.value + b.value, 0};
    bool tied = a.value == b.value || (isnan(a.value) && isnan(b.value));
    return (tied ? b.place < a.place : isnan(b.value) || b.value > a.value) ? b : a;
}

// Along the innermost axis a work group shares one line, and joins its parts in local memory.
kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
reduce_inner(const global element *src, global void *dst, reduction how, index_t length,
             rows layout) {
    const int item = get_local_id(0);
    offsets row = row_start(layout, get_group_id(0));
    partial so_far = {(floats)neutral(how), (ints)0};
    for (index_t i = item * LANES; i < length; i += GROUP_SIZE * LANES)
        so_far = continued(how, so_far, terms(how, src + row.first + i, length - i),
                           LANE_NUMBERS + (int)i);

    float values[LANES];
    int places[LANES];
    STORE(so_far.values, values);
    STORE(so_far.places, places);
    candidate own = {values[0], places[0]};
    for (int lane = 1; lane < LANES; lane++)
        own = combined(how, own, (candidate){values[lane], places[lane]});
#if GROUP_SIZE > 1
    local candidate parts[GROUP_SIZE];
    parts[item] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int left = GROUP_SIZE / 2; left > 0; left /= 2) {
        if (item < left) parts[item] = combined(how, parts[item], parts[item + left]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    own = parts[0];
#endif
    if (item == 0)
        store_results(how, (partial){(floats)own.value, (ints)own.place}, dst, row.dst, 1);
}

// Layer norm and RMS norm. A work group takes one row in three passes: the mean, the mean square of
// the deviations from it, and the results.
#include "rows.h"
#include "reals.h"

static floats reals(const global element *from, index_t count) {
    return to_real(load(from, count), (quantization){0});
}

// The sum of all lanes of a work group, through a tree in local memory.
static float group_sum(floats values, local float *sums) {
    float lanes[LANES], own = 0.0f;
    STORE(values, lanes);
    for (int lane = 0; lane < LANES; lane++)
        own += lanes[lane];
#if GROUP_SIZE > 1
    int item = get_local_id(0);
    sums[item] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int left = GROUP_SIZE / 2; left > 0; left /= 2) {
        if (item < left) sums[item] += sums[item + left];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    own = sums[0];
#endif
    return own;
}

// Of weight and bias, only the first `given` are read.
kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
norm(const global element *src, const global element *weight, const global element *bias,
     global element *dst, int given, int centres, float epsilon, index_t length, rows layout) {
    local float sums[GROUP_SIZE], sums_of_squares[GROUP_SIZE];
    offsets row = row_start(layout, get_group_id(0));
    src += row.first;
    dst += row.dst;
    const index_t first = get_local_id(0) * LANES, step = GROUP_SIZE * LANES;

    floats total = 0.0f, squares = 0.0f;
    for (index_t i = first; centres && i < length; i += step)
        total += reals(src + i, length - i);
    float mean = group_sum(total, sums) / length;
    for (index_t i = first; i < length; i += step) {
        floats deviation = lanes_below(length - i) ? reals(src + i, length - i) - mean : 0.0f;
        squares += deviation * deviation;
    }
    float scale = rsqrt(group_sum(squares, sums_of_squares) / length + epsilon);
    for (index_t i = first; i < length; i += step) {
        floats result = (reals(src + i, length - i) - mean) * scale;
        if (given > 0) result *= reals(weight + i, length - i);
        if (given > 1) result += reals(bias + i, length - i);
        store(from_real(result, (quantization){0}), dst + i, length - i);
    }
}

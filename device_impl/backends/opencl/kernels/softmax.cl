// Softmax in three passes: the maximum, the sum of exp(x - maximum), and the quotients.
#include "walk.h"
#include "reals.h"

// Lanes past `count` get the logit whose share is 0.
static floats logits(const global element *from, index_t count, quantization q) {
    return lanes_below(count) ? to_real(load(from, count), q) : (floats)(-INFINITY);
}

// Along an outer axis each lane has a softmax to itself. `along` holds that axis's strides.
kernel void softmax_outer(const global element *src, global element *dst, quantization src_q,
                          quantization dst_q, index_t length, offsets along, walk tensors) {
    FOR_EACH_VECTOR(at, tensors) {
        const global element *line = src + at.first;
        floats largest = -INFINITY, total = 0.0f;
        for (index_t i = 0; i < length; i++)
            largest = fmax(largest, logits(line + i * along.first, at.count, src_q));
        for (index_t i = 0; i < length; i++)
            total += exp(logits(line + i * along.first, at.count, src_q) - largest);
        for (index_t i = 0; i < length; i++) {
            floats share = exp(logits(line + i * along.first, at.count, src_q) - largest) / total;
            store(from_real(share, dst_q), dst + at.dst + i * along.dst, at.count);
        }
    }
}

// The maximum or the sum of all lanes of a work group, through a tree in local memory.
static float reduced(floats values, bool sums, local float *lanes) {
    int item = get_local_id(0);
    STORE(values, lanes + item * LANES);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int left = GROUP_SIZE * LANES / 2; left > 0; left /= 2) {
        for (int i = item; i < left; i += GROUP_SIZE)
            lanes[i] = sums ? lanes[i] + lanes[i + left] : fmax(lanes[i], lanes[i + left]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    return lanes[0];
}

// Along the innermost axis a work group shares one softmax.
kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
softmax_inner(const global element *src, global element *dst, quantization src_q,
              quantization dst_q, index_t length, rows layout) {
    local float maxima[GROUP_SIZE * LANES], sums[GROUP_SIZE * LANES];
    offsets row = row_start(layout, get_group_id(0));
    src += row.first;
    dst += row.dst;
    const index_t first = get_local_id(0) * LANES, step = GROUP_SIZE * LANES;

    floats own_largest = -INFINITY, own_total = 0.0f;
    for (index_t i = first; i < length; i += step)
        own_largest = fmax(own_largest, logits(src + i, length - i, src_q));
    float largest = reduced(own_largest, false, maxima);
    for (index_t i = first; i < length; i += step)
        own_total += exp(logits(src + i, length - i, src_q) - largest);
    float total = reduced(own_total, true, sums);
    for (index_t i = first; i < length; i += step) {
        floats share = exp(logits(src + i, length - i, src_q) - largest) / total;
        store(from_real(share, dst_q), dst + i, length - i);
    }
}

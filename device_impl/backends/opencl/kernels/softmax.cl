// Softmax in three passes: the maximum, the sum of exp(x - maximum), and the quotients.
#include "walk.h"
#include "lines.h"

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

enum { LARGEST, SUM };
typedef float part;
static part joined(part a, part b, int how) { return how == SUM ? a + b : fmax(a, b); }
#include "group.h"

static float reduced(int how, floats values, local float *parts) {
    float lanes[LANES];
    STORE(values, lanes);
    return of_group(lanes, parts, how);
}

// Along the innermost axis a work group shares one softmax.
kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
softmax_inner(const global element *src, global element *dst, quantization src_q,
              quantization dst_q, index_t length, rows layout) {
    local float maxima[GROUP_PARTS], sums[GROUP_PARTS];
    offsets row = row_start(layout, get_group_id(0));
    src += row.first;
    dst += row.dst;

    floats x[BATCH], own_largest = -INFINITY, own_total = 0.0f;
    FOR_EACH_BATCH(start, length) {
        load_batch(x, src, start, length, src_q, -INFINITY);
        UNROLLED(i, BATCH) own_largest = fmax(own_largest, x[i]);
    }
    float largest = reduced(LARGEST, own_largest, maxima);
    FOR_EACH_BATCH(start, length) {
        if (is_long(length)) load_batch(x, src, start, length, src_q, -INFINITY);
        UNROLLED(i, BATCH) {
            x[i] = exp(x[i] - largest);
            own_total += x[i];
        }
    }
    float scale = 1.0f / reduced(SUM, own_total, sums);
    FOR_EACH_BATCH(start, length) {
        if (is_long(length)) {
            load_batch(x, src, start, length, src_q, -INFINITY);
            UNROLLED(i, BATCH) x[i] = exp(x[i] - largest);
        }
        UNROLLED(i, BATCH) {
            index_t at = start + i * GAP;
            if (at < length) store(from_real(x[i] * scale, dst_q), dst + at, length - at);
        }
    }
}

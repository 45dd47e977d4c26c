// Lays the rows of two inputs side by side, a vector of the output at a time. Taking
// two at once saves memory traffic: where they meet, a cache line is written once and in full.
#include "walk.h"
#include "vectors.h"

#ifdef REQUANTIZE
#include "reals.h"
#endif

// The vector at a column of the joined row.
static elements load_joined(const global element *first, const global element *second,
                            index_t first_width, place at) {
    index_t column = at.column;
#if ALIGNED_LOADS
    return load(column < first_width ? first + column : second + (column - first_width), LANES);
#else
#if !ON_GPU // which loads these lanes one by one anyway, and would take every branch in turn
    if (column + LANES <= first_width) return load_whole(first + column);
    if (column >= first_width) return load(second + (column - first_width), at.count);
#endif
    element lanes[LANES];
    for (index_t lane = 0; lane < LANES; lane++) {
        index_t x = column + (ALIGNED_STORES ? lane : min(lane, at.count - 1));
        lanes[lane] = *(x < first_width ? first + x : second + (x - first_width));
    }
    return LOAD(lanes);
#endif
}

// The walk's steps are 0 for the inputs, so that it stays at the starts of their rows.
kernel void concatenate(const global element *first, const global element *second,
                        global element *dst, index_t dst_offset, index_t first_width,
#ifdef REQUANTIZE
                        quantization first_q, quantization second_q, quantization dst_q,
#endif
                        walk tensors) {
    FOR_EACH_VECTOR(start, tensors) {
        elements values[BATCH];
        UNROLLED(i, BATCH) {
            place at = in_batch(start, i, tensors);
            values[i] = load_joined(first + at.first, second + at.second, first_width, at);
        }
        UNROLLED(i, BATCH) {
            place at = in_batch(start, i, tensors);
#ifdef REQUANTIZE
#if ALIGNED_LOADS
            floats reals = to_real(values[i], at.column < first_width ? first_q : second_q);
#else
            ints in_first = lanes_below(first_width - at.column);
            floats reals = in_first ? to_real(values[i], first_q) : to_real(values[i], second_q);
#endif
            values[i] = from_real(reals, dst_q);
#endif
            store(values[i], dst + dst_offset + at.dst, at.count);
        }
    }
}

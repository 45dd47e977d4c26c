// Vectors of 32-bit values, for kernels that have floats or ints beside their tensors of ELEMENT.
#pragma once
#include "vectors.h"

// The first `count` lanes, which lie `step` apart: 1, or 0 to repeat one value.
static uints load_words(const global uint *from, index_t step, index_t count) {
    if (!step) return *from;
    if (count >= LANES) return LOAD(from);
    uint lanes[LANES] = {0};
    for (int lane = 0; lane < count; lane++)
        lanes[lane] = from[lane];
    return LOAD(lanes);
}

static floats load_floats(const global float *from, index_t step, index_t count) {
    return AS(float, load_words((const global uint *)from, step, count));
}

static ints load_ints(const global int *from, index_t step, index_t count) {
    return AS(int, load_words((const global uint *)from, step, count));
}

static void store_floats(floats values, global float *to, index_t count) {
    if (count >= LANES) {
        STORE(values, to);
        return;
    }
    float lanes[LANES];
    STORE(values, lanes);
    for (int lane = 0; lane < count; lane++)
        to[lane] = lanes[lane];
}

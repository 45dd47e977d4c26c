// Float tensors of the axes batch, head, position and feature.
#pragma once
#include "reals.h"

typedef struct {
    index_t item, head, position;
} steps;

static index_t row_of(steps along, index_t item, index_t head, index_t position) {
    return item * along.item + head * along.head + position * along.position;
}

static floats read(const global element *from, index_t count) {
    return to_real(load(from, count), (quantization){1, 1, 0});
}

static void write(floats values, global element *to, index_t count) {
    store(from_real(values, (quantization){1, 1, 0}), to, count);
}

// The rows of three tensors, whatever their rank and strides. A stride of 0 broadcasts.
#pragma once
#include "indexing.h"

#define OUTER_AXES 5

typedef struct {
    index_t first, second, dst;
} offsets;

typedef struct {
    index_t rank;
    struct {
        axis along;
        offsets strides;
    } outer[OUTER_AXES]; // from the inside out
} rows;

// Where a row starts in each tensor.
static offsets row_start(rows layout, index_t row) {
    offsets start = {0, 0, 0};
#pragma unroll
    for (int i = 0; i < OUTER_AXES; i++) {
        if (i >= layout.rank) continue;
        index_t coordinate = split_off(&row, layout.outer[i].along);
        start.first += coordinate * layout.outer[i].strides.first;
        start.second += coordinate * layout.outer[i].strides.second;
        start.dst += coordinate * layout.outer[i].strides.dst;
    }
    return start;
}

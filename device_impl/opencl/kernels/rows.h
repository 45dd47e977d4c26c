// Walks three tensors together, whatever their rank and strides. A stride of 0 broadcasts.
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

// Rows cut into vectors, one for each work item.
typedef struct {
    rows layout;
    offsets steps; // along a row: 1, or 0 where one value is broadcast
    index_t width;
    axis vectors;
    index_t items;
} walk;

// Where a vector starts in each tensor, and how many elements its row has from there on.
typedef struct {
    index_t first, second, dst, count;
} place;

static place vector_place(walk tensors, index_t item) {
    index_t column = split_off(&item, tensors.vectors) * LANES;
    offsets row = row_start(tensors.layout, item);
    place at = {row.first + column * tensors.steps.first,
                row.second + column * tensors.steps.second, row.dst + column,
                tensors.width - column};
    return at;
}

// Visits the elements of three tensors together, a vector at a time.
#pragma once
#include "rows.h"

// Rows cut into runs of RUN elements, one for each work item. A GPU's run is one vector. A CPU's is
// longer, since it cannot hide the work of finding the start behind other work items.
typedef struct {
    rows layout;
    offsets steps; // along a row: 1, or 0 where one value is broadcast
    index_t width;
    axis runs;
    index_t items;
} walk;

// Where a vector starts in each tensor, and how many elements of its run are left.
typedef struct {
    index_t first, second, dst, column, count;
} place;

static place advanced(place at, offsets steps, index_t by) {
    place next = {at.first + by * steps.first, at.second + by * steps.second, at.dst + by,
                  at.column + by, at.count - by};
    return next;
}

static place run_start(walk tensors) {
    index_t item = get_global_id(0), width = item < tensors.items ? tensors.width : 0;
    index_t column = split_off(&item, tensors.runs) * RUN;
    offsets row = row_start(tensors.layout, item);
    place at = advanced((place){row.first, row.second, row.dst, 0, width}, tensors.steps, column);
    at.count = min(at.count, (index_t)RUN);
    return at;
}

// One load for each work item is too little to keep a GPU's memory busy. So a work item may have
// BATCH vectors, spread evenly over its row, and load all before it stores any. Where the row is
// too short for vector `i`, the first is done again in its place.
static place in_batch(place first, int i, walk tensors) {
    index_t by = i * tensors.runs.extent * RUN;
    if (i == 0) return first;
    place at = advanced(first, tensors.steps, first.column + by < tensors.width ? by : 0);
    at.count = min(tensors.width - at.column, (index_t)RUN);
    return at;
}

#define FOR_EACH_VECTOR(at, tensors)                                                               \
    for (place at = run_start(tensors); at.count > 0; at = advanced(at, tensors.steps, LANES))

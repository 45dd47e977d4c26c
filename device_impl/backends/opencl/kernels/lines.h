// A work group that shares one contiguous line, and goes over it in passes.
// A work item takes BATCH vectors at a time. If that is all of its share, it loads them only once.
#pragma once
#include "reals.h"

#define GAP (GROUP_SIZE * LANES) // between the vectors of one work item
#define FOR_EACH_BATCH(start, length)                                                              \
    for (index_t start = get_local_id(0) * LANES; start < (length); start += BATCH * GAP)

// Whether a work item has several batches, so that each pass must load them again.
static bool is_long(index_t length) { return !ON_GPU || length > BATCH * GAP; }

// Lanes past the line's end get `filler`. No branch keeps the loads from overlapping.
static void load_batch(floats *batch, const global element *line, index_t start, index_t length,
                       quantization q, float filler) {
    UNROLLED(i, BATCH) {
        index_t at = start + i * GAP, loaded = i == 0 || at < length ? at : start;
        floats values = to_real(load(line + loaded, length - loaded), q);
        batch[i] = lanes_below(length - at) ? values : (floats)filler;
    }
}

// Copies the slices that indices name. The walk's tensors are the data, without its indexed axis,
// the indices and the output.
#include "walk.h"
#include "vectors.h"

// Where a slice starts. A negative index counts from the end.
static index_t slice(const global void *indices, int index_bytes, index_t at, index_t extent,
                     index_t stride) {
    index_t index =
        index_bytes == 8 ? ((const global long *)indices)[at] : ((const global int *)indices)[at];
    return (index < 0 ? index + extent : index) * stride;
}

kernel void gather(const global element *src, const global void *indices, global element *dst,
                   int index_bytes, index_t extent, index_t stride, walk tensors) {
    FOR_EACH_VECTOR(start, tensors) {
        if (tensors.steps.second) { // along the last axis, each lane has an index of its own
            for (int i = 0; i < BATCH; i++) {
                place at = in_batch(start, i, tensors);
                for (int lane = 0; lane < min(at.count, (index_t)LANES); lane++)
                    dst[at.dst + lane] = src[at.first + slice(indices, index_bytes,
                                                              at.second + lane, extent, stride)];
            }
            continue;
        }
        const global element *from =
            src + slice(indices, index_bytes, start.second, extent, stride);
        elements values[BATCH];
        UNROLLED(i, BATCH) {
            place at = in_batch(start, i, tensors);
            values[i] = load(from + at.first, at.count);
        }
        UNROLLED(i, BATCH) {
            place at = in_batch(start, i, tensors);
            store(values[i], dst + at.dst, at.count);
        }
    }
}

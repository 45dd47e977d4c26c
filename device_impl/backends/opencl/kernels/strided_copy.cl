// Copies between two tensors of any strides. A work item is one element.
#include "rows.h"

kernel void strided_copy(const global ELEMENT *src, global ELEMENT *dst, offsets origin, axis row,
                         offsets steps, rows layout, index_t size) {
    index_t position = get_global_id(0);
    if (position >= size) return;
    index_t column = split_off(&position, row);
    offsets start = row_start(layout, position);
    dst[origin.dst + start.dst + column * steps.dst] =
        src[origin.first + start.first + column * steps.first];
}

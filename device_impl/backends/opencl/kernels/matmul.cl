// The product of two packed operands for CPUs, in float or in int. A work item keeps a tile of
// TILE_ROWS by two vectors in registers, and a work group's tiles share a panel of the right one.
#include "rows.h"
#include "vectors.h"

#define TILE_COLUMNS (2 * LANES)

kernel void matmul(const global element *restrict left, const global element *restrict right,
                   global element *restrict dst, rows batch, index_t left_panels, index_t depth,
                   axis groups_down, axis right_panels) {
    index_t group = get_group_id(0);
    index_t down = split_off(&group, groups_down) * get_local_size(0) + get_local_id(0);
    index_t across = split_off(&group, right_panels);
    if (down >= left_panels) return;
    offsets start = row_start(batch, group);
    left += start.first + down * depth * TILE_ROWS;
    right += start.second + across * depth * TILE_COLUMNS;

    elements sums[TILE_ROWS][2] = {0};
    for (index_t k = 0; k < depth; k++, left += TILE_ROWS, right += TILE_COLUMNS) {
        element factors[TILE_ROWS];
        UNROLLED(row, TILE_ROWS) factors[row] = left[row];
        elements low = load_whole(right), high = load_whole(right + LANES);
        UNROLLED(row, TILE_ROWS) {
            sums[row][0] += factors[row] * low;
            sums[row][1] += factors[row] * high;
        }
    }

    index_t row_stride = right_panels.extent * TILE_COLUMNS;
    dst += start.dst + down * TILE_ROWS * row_stride + across * TILE_COLUMNS;
    UNROLLED(row, TILE_ROWS) {
        store(sums[row][0], dst + row * row_stride, LANES);
        store(sums[row][1], dst + row * row_stride + LANES, LANES);
    }
}

// The product of two packed operands, in float or in int. A work item keeps a tile of TILE_ROWS by
// two vectors in registers, and a work group covers a block of tiles that share their operands.
#include "rows.h"
#include "vectors.h"

#define TILE_COLUMNS (2 * LANES)

typedef struct {
    index_t panels, panel_stride, depth_stride;
} packing;

// As one aligned struct, a GPU fetches these values with vector loads.
typedef struct __attribute__((aligned(ALIGNED_LOADS ? 16 : 4))) {
    element rows[TILE_ROWS];
} column;

kernel void matmul(const global element *restrict left, const global element *restrict right,
                   global element *restrict sums, rows batch, packing left_at, packing right_at,
                   index_t depth, axis blocks_down, axis blocks_across) {
    index_t block = get_group_id(0), item = get_local_id(0);
    index_t down = split_off(&block, blocks_down) * BLOCK_DOWN + item / BLOCK_ACROSS;
    index_t across = split_off(&block, blocks_across) * BLOCK_ACROSS + item % BLOCK_ACROSS;
    if (down >= left_at.panels || across >= right_at.panels) return;
    offsets start = row_start(batch, block);
    left += start.first + down * left_at.panel_stride;
    right += start.second + across * right_at.panel_stride;

    elements tile[TILE_ROWS][2] = {0};
    for (index_t k = 0; k < depth; k++) {
        column factors = *(const global column *)left;
        elements low = load(right, LANES), high = load(right + LANES, LANES);
#pragma unroll
        for (int row = 0; row < TILE_ROWS; row++) {
            tile[row][0] += factors.rows[row] * low;
            tile[row][1] += factors.rows[row] * high;
        }
        left += left_at.depth_stride;
        right += right_at.depth_stride;
    }

    index_t row_stride = right_at.panels * TILE_COLUMNS;
    sums += start.dst + down * TILE_ROWS * row_stride + across * TILE_COLUMNS;
#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++) {
        store(tile[row][0], sums + row * row_stride, LANES);
        store(tile[row][1], sums + row * row_stride + LANES, LANES);
    }
}

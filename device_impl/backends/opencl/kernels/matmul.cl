// The product of two packed operands, in float or in int. A work item keeps a tile of TILE_ROWS by
// two vectors in registers, and a work group covers a block of tiles that share their operands.
#include "rows.h"
#include "vectors.h"

#define TILE_COLUMNS (2 * LANES)
#define GROUP_SIZE (BLOCK_DOWN * BLOCK_ACROSS)

typedef struct {
    elements rows[TILE_ROWS][2];
} tile;

static void add_products(tile *sums, const element *factors, elements low, elements high) {
#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++) {
        sums->rows[row][0] += factors[row] * low;
        sums->rows[row][1] += factors[row] * high;
    }
}

#ifdef STAGE_DEPTH

// On a GPU the group brings STAGE_DEPTH depths of its panels to local memory at a time, and fetches
// the next stage while it computes. Panels of both operands are two vectors wide there.
#define STAGE_VECTORS (2 * STAGE_DEPTH)
#define PITCH (STAGE_VECTORS + 1) // puts neighbouring panels in different banks
#define PANELS_AT_ONCE (GROUP_SIZE / STAGE_VECTORS)
#define FETCHES ((BLOCK_DOWN + BLOCK_ACROSS) / PANELS_AT_ONCE)

// A work item's vector of one panel's stage, or zeros beyond the operand.
static elements fetch(const global element *operand, index_t panel, index_t panels, index_t depth,
                      index_t first_depth) {
    index_t at = first_depth * TILE_COLUMNS + get_local_id(0) % STAGE_VECTORS * LANES;
    if (panel >= panels || at >= depth * TILE_COLUMNS) return 0;
    return load(operand + panel * depth * TILE_COLUMNS + at, LANES);
}

#endif

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
matmul(const global element *restrict left, const global element *restrict right,
       global element *restrict dst, rows batch, index_t left_panels, index_t right_panels,
       index_t depth, axis blocks_down, axis blocks_across) {
    index_t block = get_group_id(0);
    index_t first_down = split_off(&block, blocks_down) * BLOCK_DOWN;
    index_t first_across = split_off(&block, blocks_across) * BLOCK_ACROSS;
    offsets start = row_start(batch, block);
    const int item = get_local_id(0), own_down = item / BLOCK_ACROSS,
              own_across = item % BLOCK_ACROSS;
    index_t down = first_down + own_down, across = first_across + own_across;
    bool has_tile = down < left_panels && across < right_panels;
    left += start.first;
    right += start.second;

    tile sums = {0};
    element factors[TILE_ROWS];
#ifdef STAGE_DEPTH
    local elements stage[BLOCK_DOWN + BLOCK_ACROSS][PITCH];
    const local elements *lefts = stage[own_down], *rights = stage[BLOCK_DOWN + own_across];
    for (index_t next = 0; next < depth + STAGE_DEPTH; next += STAGE_DEPTH) {
        elements fetched[FETCHES];
#pragma unroll
        for (int i = 0; i < FETCHES; i++) {
            int panel = i * PANELS_AT_ONCE + item / STAGE_VECTORS;
            fetched[i] =
                i < BLOCK_DOWN / PANELS_AT_ONCE
                    ? fetch(left, first_down + panel, left_panels, depth, next)
                    : fetch(right, first_across + panel - BLOCK_DOWN, right_panels, depth, next);
        }
        if (next > 0 && has_tile) {
#pragma unroll
            for (int k = 0; k < STAGE_DEPTH; k++) {
                STORE(lefts[2 * k], factors);
                STORE(lefts[2 * k + 1], factors + LANES);
                add_products(&sums, factors, rights[2 * k], rights[2 * k + 1]);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (int i = 0; i < FETCHES; i++)
            stage[i * PANELS_AT_ONCE + item / STAGE_VECTORS][item % STAGE_VECTORS] = fetched[i];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (!has_tile) return;
#else
    if (!has_tile) return;
    left += down * depth * TILE_ROWS;
    right += across * depth * TILE_COLUMNS;
    for (index_t k = 0; k < depth; k++, left += TILE_ROWS, right += TILE_COLUMNS) {
#pragma unroll
        for (int row = 0; row < TILE_ROWS; row++)
            factors[row] = left[row];
        add_products(&sums, factors, load_whole(right), load_whole(right + LANES));
    }
#endif

    index_t row_stride = right_panels * TILE_COLUMNS;
    dst += start.dst + down * TILE_ROWS * row_stride + across * TILE_COLUMNS;
#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++) {
        store(sums.rows[row][0], dst + row * row_stride, LANES);
        store(sums.rows[row][1], dst + row * row_stride + LANES, LANES);
    }
}

// The product of two row-major matrices for GPUs, in float or in int. A work group makes one block
// of the output, and each of its work items keeps a tile of that in registers. The group brings
// STAGE_DEPTH depths of both operands to local memory at a time, and fetches the next such stage
// while it computes.
#include "rows.h"
#include "vectors.h"

// A block has DOWN by ACROSS tiles. The rows of a tile lie DOWN apart and its vectors ACROSS apart,
// so that neighbouring work items read neighbouring memory.
#define GROUP_SIZE (DOWN * ACROSS)
#define BLOCK_ROWS (DOWN * TILE_ROWS)
#define BLOCK_VECTORS (ACROSS * TILE_VECTORS)
#define DEPTH_VECTORS (STAGE_DEPTH / LANES)
#define LEFT_FETCHES (BLOCK_ROWS * DEPTH_VECTORS / GROUP_SIZE)
#define RIGHT_FETCHES (STAGE_DEPTH * BLOCK_VECTORS / GROUP_SIZE)

typedef struct {
    elements left[BLOCK_ROWS * DEPTH_VECTORS], right[STAGE_DEPTH * BLOCK_VECTORS];
} stage;

typedef struct {
    elements rows[TILE_ROWS][TILE_VECTORS];
} tile;

static void add_products(tile *sums, const local stage *from, int down, int across) {
    UNROLLED(vector, DEPTH_VECTORS) {
        element lefts[TILE_ROWS][LANES];
        UNROLLED(row, TILE_ROWS) {
            STORE(from->left[(down + row * DOWN) * DEPTH_VECTORS + vector], lefts[row]);
        }
        const local elements *rights = from->right + vector * LANES * BLOCK_VECTORS + across;
        UNROLLED(row, TILE_ROWS) UNROLLED(k, LANES) UNROLLED(j, TILE_VECTORS) {
            sums->rows[row][j] += lefts[row][k] * rights[k * BLOCK_VECTORS + j * ACROSS];
        }
    }
}

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
matmul_staged(const global element *restrict left, const global element *restrict right,
              global element *restrict dst, rows batch, offsets row_strides, index_t height,
              index_t width, index_t depth, axis blocks_down, axis blocks_across) {
    index_t block = get_group_id(0);
    index_t first_row = split_off(&block, blocks_down) * BLOCK_ROWS;
    index_t first_column = split_off(&block, blocks_across) * BLOCK_VECTORS * LANES;
    offsets start = row_start(batch, block);
    const uint item = get_local_id(0);
    // Four neighbours make a square of tiles. NVIDIA's local memory serves that twice as fast.
    const int down = item / (2 * ACROSS) * 2 + item % 2, across = item / 2 % ACROSS;

    local stage stages[2];
    tile sums = {0};
    int turn = 0;
    for (index_t next = 0; next < depth + STAGE_DEPTH; next += STAGE_DEPTH, turn ^= 1) {
        elements lefts[LEFT_FETCHES], rights[RIGHT_FETCHES];
        UNROLLED(i, LEFT_FETCHES) {
            index_t row = first_row + (item + i * GROUP_SIZE) / DEPTH_VECTORS;
            index_t k = next + item % DEPTH_VECTORS * LANES;
            index_t at = start.first + min(row, height - 1) * row_strides.first + k;
            lefts[i] = load_or_fill(left + at, k < depth, 0, depth - k);
        }
        UNROLLED(i, RIGHT_FETCHES) {
            index_t k = next + (item + i * GROUP_SIZE) / BLOCK_VECTORS;
            index_t column = first_column + item % BLOCK_VECTORS * LANES;
            index_t at = start.second + k * row_strides.second + column;
            rights[i] = load_or_fill(right + at, (k < depth) & (column < width), 0, width - column);
        }
        if (next > 0) add_products(&sums, &stages[turn ^ 1], down, across);
        UNROLLED(i, LEFT_FETCHES) stages[turn].left[item + i * GROUP_SIZE] = lefts[i];
        UNROLLED(i, RIGHT_FETCHES) stages[turn].right[item + i * GROUP_SIZE] = rights[i];
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    UNROLLED(i, TILE_ROWS) {
        UNROLLED(j, TILE_VECTORS) {
            index_t row = first_row + down + i * DOWN;
            index_t column = first_column + (across + j * ACROSS) * LANES;
            index_t at = start.dst + row * row_strides.dst + column;
            if (row < height && column < width) store(sums.rows[i][j], dst + at, width - column);
        }
    }
}

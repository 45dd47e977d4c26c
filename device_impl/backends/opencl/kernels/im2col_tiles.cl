// im2col in NCHW for GPUs. The input is contiguous from one window to the next and the output
// from one tap to the next, so a work group turns a tile of the matrix round in local memory.
#include "patches.h"

// An odd pitch spreads a column of the tile over all banks.
#define PITCH (TILE_COLUMNS | 1)

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
im2col_tiles(const global element *restrict src, global element *restrict dst, images in, window w,
             matrices out, ELEMENT padding, ELEMENT one, axis tiles_down, axis tiles_across) {
    local element tile[TILE_ROWS][PITCH];
    index_t tile_number = get_group_id(0);
    index_t first_column = split_off(&tile_number, tiles_across) * TILE_COLUMNS;
    index_t first_row = split_off(&tile_number, tiles_down) * TILE_ROWS;
    index_t group = split_off(&tile_number, out.groups);
    index_t image = tile_number;
    index_t taps = out.channels * HEIGHT(w) * WIDTH(w);
    const uint item = get_local_id(0);

    // Neighbouring work items read the same tap of neighbouring windows.
    index_t position = first_row + item % TILE_ROWS;
    index_t left = left_of(w, split_off(&position, out.across)), top = top_of(w, position);
    index_t readable = position < out.down.extent ? taps : 0;
    src += offset_of(in, image, first_channel(out, group), 0, 0);
#pragma unroll
    for (uint step = 0; step < TILE_COLUMNS; step += GROUP_SIZE / TILE_ROWS) {
        uint column = step + item / TILE_ROWS;
        uindex_t tap = first_column + column;
        index_t channel = tap / WIDTH(w) / HEIGHT(w);
        index_t y = top + tap / WIDTH(w) % HEIGHT(w) * w.dilation_y;
        index_t x = left + tap % WIDTH(w) * w.dilation_x;
        element value = tap == taps ? one : padding;
        if (tap < readable && is_inside(in, y, x))
            value = src[channel * in.channel_stride + y * in.row_stride + x];
        tile[item % TILE_ROWS][column] = value;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // Now they write neighbouring taps of the same window.
    index_t rows = out.down.extent * out.across.extent - first_row;
    index_t columns = taps + out.bias - first_column;
    dst += matrix_start(out, image, group) + first_row * out.row_stride + first_column;
#pragma unroll
    for (uint step = 0; step < TILE_ROWS * TILE_COLUMNS; step += GROUP_SIZE) {
        index_t row = (step + item) / TILE_COLUMNS, column = (step + item) % TILE_COLUMNS;
        if (row < rows && column < columns) dst[row * out.row_stride + column] = tile[row][column];
    }
}

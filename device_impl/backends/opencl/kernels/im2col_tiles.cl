// im2col in NCHW for GPUs. The input is contiguous from one window to the next and the output
// from one tap to the next, so a work group turns a tile of the matrix round in local memory.
#include "patches.h"

// A row of the tile is SPANS spans of SPAN taps.
#define TILE_COLUMNS (SPANS * SPAN)
#define PITCH (TILE_COLUMNS | 1) // an odd pitch spreads a column of the tile over all banks

// Reads one span of one window. If spans hold whole windows, the compiler knows which cell each tap
// is, and hardly any arithmetic is left.
static void read_span(local element *span, const global element *src, index_t first_plane,
                      images in, window w, matrices out, index_t position, uindex_t first_tap,
                      element padding, element one) {
    const uindex_t cells = HEIGHT(w) * WIDTH(w), first_cell = SPAN % cells ? first_tap % cells : 0;
    index_t channel = first_tap / cells, ky = first_cell / WIDTH(w), kx = first_cell % WIDTH(w);
    index_t left = left_of(w, split_off(&position, out.across)), top = top_of(w, position);
    index_t readable = position < out.down.extent ? out.channels : 0;
    element taps[SPAN];
    UNROLLED(i, SPAN) {
        index_t y = top + ky * w.dilation_y, x = left + kx * w.dilation_x;
        index_t at = first_plane + channel * in.channel_stride + y * in.row_stride + x;
        element filler = channel == out.channels ? one : padding;
        taps[i] = (channel < readable) & is_inside(in, y, x) ? src[at] : filler;
        if (++kx == WIDTH(w)) kx = 0, ky++;
        if (ky == HEIGHT(w)) ky = 0, channel++;
    }
    UNROLLED(i, SPAN) span[i] = taps[i];
}

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
im2col_tiles(const global element *restrict src, global element *restrict dst, images in, window w,
             matrices out, ELEMENT padding, ELEMENT one, axis tiles_down, axis tiles_across) {
    local element tile[TILE_ROWS * PITCH] __attribute__((aligned(16)));
    index_t tile_number = get_group_id(0);
    index_t first_column = split_off(&tile_number, tiles_across) * TILE_COLUMNS;
    index_t first_row = split_off(&tile_number, tiles_down) * TILE_ROWS;
    index_t group = split_off(&tile_number, out.groups);
    index_t image = tile_number;
    const uint item = get_local_id(0);

    // Neighbouring work items read the same taps of neighbouring windows.
    index_t first_plane = offset_of(in, image, first_channel(out, group), 0, 0);
    UNROLLED(i, TILE_ROWS * SPANS / GROUP_SIZE) {
        uint row = item % TILE_ROWS, column = (item + i * GROUP_SIZE) / TILE_ROWS * SPAN;
        read_span(tile + row * PITCH + column, src, first_plane, in, w, out, first_row + row,
                  first_column + column, padding, one);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // Now they write neighbouring taps of the same window.
    int rows = min(out.down.extent * out.across.extent - first_row, (index_t)TILE_ROWS);
    index_t corner = matrix_start(out, image, group) + first_row * out.row_stride + first_column;
#if CONTIGUOUS // the tile is one aligned stretch of the output
    const int row_bytes = PITCH * sizeof(element), step = GROUP_SIZE * 16;
    global uint4 *to = (global uint4 *)(dst + corner);
    UNROLLED(i, (TILE_ROWS * row_bytes + step - 1) / step) {
        int at = item + i * GROUP_SIZE;
        if (at * 16 < rows * row_bytes) to[at] = ((local uint4 *)tile)[at];
    }
#else
    const int rows_at_once = GROUP_SIZE / TILE_COLUMNS;
    const int own_row = item / TILE_COLUMNS, column = item % TILE_COLUMNS;
    index_t columns = out.channels * HEIGHT(w) * WIDTH(w) + out.bias - first_column;
    if (own_row >= rows_at_once || column >= columns) return;
    UNROLLED(i, (TILE_ROWS + rows_at_once - 1) / rows_at_once) {
        int row = own_row + i * rows_at_once;
        if (row < rows) dst[corner + row * out.row_stride + column] = tile[row * PITCH + column];
    }
#endif
}

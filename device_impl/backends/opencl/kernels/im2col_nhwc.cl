// im2col in NHWC. A work item copies a run of up to RUN channels, for the taps of one window: all
// of them, or with ONE_COLUMN those of one column, so that neighbours write neighbouring memory.
#include "patches.h"

static void copy(const global element *from, global element *to, index_t count) {
    for (index_t i = 0; i < count; i += LANES)
        store(load(from + i, count - i), to + i, count - i);
}

static void fill(element value, global element *to, index_t count) {
    for (index_t i = 0; i < count; i += LANES)
        store((elements)value, to + i, count - i);
}

kernel void im2col_nhwc(const global element *restrict src, global element *restrict dst, images in,
                        window w, matrices out, ELEMENT padding, ELEMENT one, axis runs,
                        index_t items) {
    index_t item = get_global_id(0);
    if (item >= items) return;
    index_t channel = split_off(&item, runs) * RUN;
#ifdef ONE_COLUMN
    index_t first_kx = (uindex_t)item % WIDTH(w), end_kx = first_kx + 1;
    item = (uindex_t)item / WIDTH(w);
#else
    index_t first_kx = 0, end_kx = WIDTH(w);
#endif
    index_t output_x = split_off(&item, out.across);
    index_t output_y = split_off(&item, out.down);
    index_t image = item, count = min(in.channels - channel, (index_t)RUN);

    dst += matrix_start(out, image, 0) + (output_y * out.across.extent + output_x) * out.row_stride;
    for (index_t ky = 0; ky < HEIGHT(w); ky++) {
        for (index_t kx = first_kx; kx < end_kx; kx++) {
            index_t y = top_of(w, output_y) + ky * w.dilation_y;
            index_t x = left_of(w, output_x) + kx * w.dilation_x;
            global element *tap = dst + (ky * WIDTH(w) + kx) * in.channels + channel;
            if (has_cell(in, y, x))
                copy(src + offset_of(in, image, channel, y, x), tap, count);
            else
                fill(padding, tap, count);
        }
    }
    if (out.bias && channel == 0 && first_kx == 0) dst[HEIGHT(w) * WIDTH(w) * in.channels] = one;
}

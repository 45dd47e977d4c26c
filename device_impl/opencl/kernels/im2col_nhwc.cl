// im2col in NHWC. A work item copies a run of up to RUN channels, for every tap of one window.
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
    index_t output_x = split_off(&item, out.across);
    index_t output_y = split_off(&item, out.down);
    index_t image = item, count = min(in.channels - channel, (index_t)RUN);

    dst += matrix_start(out, image, 0) + (output_y * out.across.extent + output_x) * out.row_stride;
    for (index_t ky = 0; ky < HEIGHT(w); ky++) {
        for (index_t kx = 0; kx < WIDTH(w); kx++, dst += in.channels) {
            index_t y = top_of(w, output_y) + ky * w.dilation_y;
            index_t x = left_of(w, output_x) + kx * w.dilation_x;
            if (has_cell(in, y, x))
                copy(src + offset_of(in, image, channel, y, x), dst + channel, count);
            else
                fill(padding, dst + channel, count);
        }
    }
    if (out.bias && channel == 0) *dst = one;
}

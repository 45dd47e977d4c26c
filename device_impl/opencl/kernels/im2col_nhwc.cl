// im2col in NHWC. A work item copies one vector of channels, for every tap of one window.
#include "patches.h"

kernel void im2col_nhwc(const global element *restrict src, global element *restrict dst, images in,
                        window w, matrices out, ELEMENT padding, ELEMENT one, axis vectors,
                        index_t items) {
    index_t item = get_global_id(0);
    if (item >= items) return;
    index_t channel = split_off(&item, vectors) * LANES;
    index_t output_x = split_off(&item, out.across);
    index_t output_y = split_off(&item, out.down);
    index_t image = item, count = in.channels - channel;

    dst += matrix_start(out, image, 0) + (output_y * out.across.extent + output_x) * out.row_stride;
    for (index_t ky = 0; ky < HEIGHT(w); ky++) {
        for (index_t kx = 0; kx < WIDTH(w); kx++) {
            index_t y = top_of(w, output_y) + ky * w.dilation_y;
            index_t x = left_of(w, output_x) + kx * w.dilation_x;
            elements tap = padding;
            if (is_inside(in, y, x)) tap = load(src + offset_of(in, image, channel, y, x), count);
            store(tap, dst + channel, count);
            dst += in.channels;
        }
    }
    if (out.bias && channel == 0) *dst = one;
}

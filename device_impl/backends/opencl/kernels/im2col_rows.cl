// im2col in NCHW for CPUs. A work item takes the windows along one row of the image, so it writes
// one long run of memory while the few rows that it reads stay in its cache.
#include "patches.h"

static void copy_row(const global element *from, global element *to, window w) {
    index_t kx = 0;
    if (w.dilation_x == 1) {
        for (; kx + LANES <= WIDTH(w); kx += LANES)
            STORE(LOAD(from + kx), to + kx);
    }
    for (; kx < WIDTH(w); kx++)
        to[kx] = from[kx * w.dilation_x];
}

static void copy_inner_patch(const global element *corner, global element *patch, images in,
                             window w) {
    for (index_t ky = 0; ky < HEIGHT(w); ky++)
        copy_row(corner + ky * w.dilation_y * in.row_stride, patch + ky * WIDTH(w), w);
}

static void copy_border_patch(const global element *plane, global element *patch, images in,
                              window w, index_t top, index_t left, element padding) {
    for (index_t ky = 0; ky < HEIGHT(w); ky++) {
        for (index_t kx = 0; kx < WIDTH(w); kx++) {
            index_t y = top + ky * w.dilation_y, x = left + kx * w.dilation_x;
            *patch++ = has_cell(in, y, x) ? plane[y * in.row_stride + x] : padding;
        }
    }
}

kernel void im2col_rows(const global element *restrict src, global element *restrict dst, images in,
                        window w, matrices out, ELEMENT padding, ELEMENT one) {
    index_t item = get_global_id(0);
    index_t output_y = split_off(&item, out.down);
    index_t group = split_off(&item, out.groups);
    index_t image = item, taps = HEIGHT(w) * WIDTH(w);
    index_t top = top_of(w, output_y), bottom = top + (HEIGHT(w) - 1) * w.dilation_y;

    src += offset_of(in, image, first_channel(out, group), 0, 0);
    dst += matrix_start(out, image, group) + output_y * out.across.extent * out.row_stride;
    for (index_t output_x = 0; output_x < out.across.extent; output_x++, dst += out.row_stride) {
        index_t left = left_of(w, output_x), right = left + (WIDTH(w) - 1) * w.dilation_x;
        bool inner = is_inside(in, top, left) && is_inside(in, bottom, right);
        for (index_t channel = 0; channel < out.channels; channel++) {
            const global element *plane = src + channel * in.channel_stride;
            global element *patch = dst + channel * taps;
            if (inner)
                copy_inner_patch(plane + top * in.row_stride + left, patch, in, w);
            else
                copy_border_patch(plane, patch, in, w, top, left, padding);
        }
        if (out.bias) dst[out.channels * taps] = one;
    }
}

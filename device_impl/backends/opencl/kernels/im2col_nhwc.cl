// im2col in NHWC, where each tap is a copy of one cell's channels.
#include "patches.h"

static index_t patch_start(matrices out, index_t image, index_t output_y, index_t output_x) {
    return matrix_start(out, image, 0) + (output_y * out.across.extent + output_x) * out.row_stride;
}

#if ON_GPU

// Neighbouring work items write neighbouring vectors. Each does so for a strip of BATCH windows,
// one below another.
kernel void im2col_nhwc(const global element *restrict src, global element *restrict dst, images in,
                        window w, matrices out, ELEMENT padding, ELEMENT one, axis strips,
                        axis runs, index_t items) {
    index_t item = get_global_id(0);
    if (item >= items) return;
    index_t channel = split_off(&item, runs) * LANES, count = in.channels - channel;
    const uindex_t taps = HEIGHT(w) * WIDTH(w), tap = item % taps;
    item = item / taps;
    index_t output_x = split_off(&item, out.across);
    index_t output_y = split_off(&item, strips) * BATCH;
    index_t image = item, x = left_of(w, output_x) + tap % WIDTH(w) * w.dilation_x;

    elements values[BATCH];
    UNROLLED(i, BATCH) {
        index_t y = top_of(w, output_y + i) + tap / WIDTH(w) * w.dilation_y;
        bool real = has_cell(in, y, x) & (count > 0);
        values[i] = load_or_fill(src + offset_of(in, image, channel, y, x), real, padding, count);
    }
    UNROLLED(i, BATCH) {
        if (output_y + i >= out.down.extent) return;
        index_t patch = patch_start(out, image, output_y + i, output_x);
        if (count > 0)
            store(values[i], dst + (patch + (index_t)tap * in.channels + channel), count);
        if (out.bias && channel == 0 && tap == 0) dst[patch + taps * in.channels] = one;
    }
}

#else

static void copy(const global element *from, global element *to, index_t count) {
    for (index_t i = 0; i < count; i += LANES)
        store(load(from + i, count - i), to + i, count - i);
}

static void fill(element value, global element *to, index_t count) {
    for (index_t i = 0; i < count; i += LANES)
        store((elements)value, to + i, count - i);
}

// A work item copies a run of up to RUN channels, for all taps of one window.
kernel void im2col_nhwc(const global element *restrict src, global element *restrict dst, images in,
                        window w, matrices out, ELEMENT padding, ELEMENT one, axis runs,
                        index_t items) {
    index_t item = get_global_id(0);
    if (item >= items) return;
    index_t channel = split_off(&item, runs) * RUN;
    index_t output_x = split_off(&item, out.across);
    index_t output_y = split_off(&item, out.down);
    index_t image = item, count = min(in.channels - channel, (index_t)RUN);

    dst += patch_start(out, image, output_y, output_x);
    for (index_t ky = 0; ky < HEIGHT(w); ky++) {
        for (index_t kx = 0; kx < WIDTH(w); kx++) {
            index_t y = top_of(w, output_y) + ky * w.dilation_y;
            index_t x = left_of(w, output_x) + kx * w.dilation_x;
            global element *tap = dst + (ky * WIDTH(w) + kx) * in.channels + channel;
            if (has_cell(in, y, x))
                copy(src + offset_of(in, image, channel, y, x), tap, count);
            else
                fill(padding, tap, count);
        }
    }
    if (out.bias && channel == 0) dst[HEIGHT(w) * WIDTH(w) * in.channels] = one;
}

#endif

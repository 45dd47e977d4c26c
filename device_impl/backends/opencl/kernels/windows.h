// A window that slides over a batch of images.
#pragma once
#include "indexing.h"

// Strides count elements, so one description serves NCHW and NHWC, with or without padded rows.
typedef struct {
    index_t channels, height, width;
    index_t batch_stride, channel_stride, row_stride, column_stride;
} images;

typedef struct {
    index_t height, width;
    index_t stride_y, stride_x;
    index_t dilation_y, dilation_x;
    index_t pad_top, pad_left;
} window;

// The variants for one SIZE of window let the compiler unroll its loops.
#ifdef SIZE
#define HEIGHT(w) SIZE
#define WIDTH(w) SIZE
#else
#define HEIGHT(w) (w).height
#define WIDTH(w) (w).width
#endif

static index_t offset_of(images in, index_t image, index_t channel, index_t y, index_t x) {
    return image * in.batch_stride + channel * in.channel_stride + y * in.row_stride +
           x * in.column_stride;
}

static bool has_cell(images in, index_t y, index_t x) {
    return within(y, in.height) & within(x, in.width);
}

static index_t top_of(window w, index_t output_y) { return output_y * w.stride_y - w.pad_top; }
static index_t left_of(window w, index_t output_x) { return output_x * w.stride_x - w.pad_left; }

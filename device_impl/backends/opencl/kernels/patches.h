// What the im2col kernels share. They only move bits, so ELEMENT is an unsigned integer.
#pragma once
#include "vectors.h"
#include "windows.h"

// The output: for each image and group, a matrix with a row for each position of the window.
typedef struct {
    index_t batch_stride, group_stride, row_stride;
    axis groups, down, across;
    axis repeats;     // neighbouring groups that read the same channels: the depth multiplier
    index_t channels; // in each group
    index_t bias;     // 1 if a column of ones follows the taps
} matrices;

static index_t matrix_start(matrices out, index_t image, index_t group) {
    return image * out.batch_stride + group * out.group_stride;
}

static index_t first_channel(matrices out, index_t group) {
    return divide(group, out.repeats) * out.channels;
}

// With UNPADDED, the host promises that no window leaves the image.
static bool is_inside(images in, index_t y, index_t x) {
#ifdef UNPADDED
    return true;
#else
    return has_cell(in, y, x);
#endif
}

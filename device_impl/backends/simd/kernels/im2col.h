// What the variants of im2col share.
#pragma once
#include "window.h"

typedef ELEMENT element;
typedef element velement __attribute__((vector_size(VECTOR_BYTES)));

struct job {
    const element *image;
    struct strides in;
    element *patches;
    int64_t batch_stride, group_stride, patch_stride;
    struct slide down, across;
    int64_t groups, channels; // the channels of each group
    int64_t repeats;          // so many groups in a row read the same channels
    element pad, one;
    bool bias, stream;
};

INLINE void copy(element *to, const element *from, int64_t count) {
    copy_bytes(to, from, count * sizeof(element));
}

INLINE int64_t patch_size(struct job job) {
    return job.channels * job.down.kernel * job.across.kernel;
}

INLINE void fill_with_pad(struct job job, element *to, int64_t count) {
    vbytes pad = (vbytes)(job.pad + (velement){0});
    int64_t bytes = count * sizeof(element);
    for (int64_t i = 0; i < bytes; i += VECTOR_BYTES)
        store_bytes((char *)to + i, pad, min(VECTOR_BYTES, bytes - i));
}

// The window positions from `first` up to `end` in one row.
struct stretch {
    element *patches;     // from the first position on
    const element *image; // the group's first channel, in the row of the window's top taps
    struct taps rows;
    int64_t first, end;
};

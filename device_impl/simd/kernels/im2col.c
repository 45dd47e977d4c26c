// im2col, plain, grouped or depthwise, for elements as wide as ELEMENT. It only moves bits.
// A work item is the patches of one row of window positions, in one group of one image.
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
    bool bias;
};

INLINE void copy(element *to, const element *from, int64_t count) {
    copy_bytes(to, from, count * sizeof(element));
}

INLINE int64_t patch_size(struct job job) {
    return job.channels * job.down.kernel * job.across.kernel;
}

INLINE bool is_whole(struct job job, struct taps rows, struct taps columns) {
    return taps_inside(rows) == job.down.kernel && taps_inside(columns) == job.across.kernel;
}

INLINE void fill_with_pad(struct job job, element *patch) {
    vbytes pad = (vbytes)(job.pad + (velement){0});
    int64_t bytes = patch_size(job) * sizeof(element);
    for (int64_t i = 0; i < bytes; i += VECTOR_BYTES)
        store_bytes((char *)patch + i, pad, min(VECTOR_BYTES, bytes - i));
}

// Each of these copies the taps that lie inside the image. `corner` is the place of tap (0, 0).

INLINE void copy_nhwc(struct job job, element *patch, const element *corner, struct taps rows,
                      struct taps columns) {
    int64_t tap_stride = job.across.dilation * job.in.column;
    int64_t together = tap_stride == job.channels ? taps_inside(columns) : 1;
    for (int64_t ky = rows.first; ky < rows.end; ky++) {
        const element *row = corner + ky * job.down.dilation * job.in.row;
        for (int64_t kx = columns.first; kx < columns.end; kx += together)
            copy(patch + (ky * job.across.kernel + kx) * job.channels, row + kx * tap_stride,
                 together * job.channels);
    }
}

INLINE void copy_nchw(struct job job, element *patch, const element *corner, struct taps rows,
                      struct taps columns) {
    for (int64_t c = 0; c < job.channels; c++) {
        for (int64_t ky = rows.first; ky < rows.end; ky++) {
            const element *from = corner + c * job.in.channel + ky * job.down.dilation * job.in.row;
            element *to = patch + (c * job.down.kernel + ky) * job.across.kernel;
            if (job.across.dilation == 1 && taps_inside(columns) > 1)
                copy(to + columns.first, from + columns.first, taps_inside(columns));
            else
                for (int64_t kx = columns.first; kx < columns.end; kx++)
                    to[kx] = from[kx * job.across.dilation];
        }
    }
}

// Four elements move at once. The fourth is overwritten by the next row, so the last moves three.
INLINE void copy_whole_3x3(struct job job, element *patch, const element *corner) {
    for (int64_t c = 0; c < job.channels; c++, patch += 9, corner += job.in.channel) {
        memcpy(patch, corner, 4 * sizeof(element));
        memcpy(patch + 3, corner + job.in.row, 4 * sizeof(element));
        memcpy(patch + 6, corner + 2 * job.in.row, 3 * sizeof(element));
    }
}

enum variant { NCHW, NCHW_3X3, NHWC };

INLINE void unfold_row(enum variant variant, struct job job, element *patch, const element *image,
                       struct taps rows) {
    const element *row = image + rows.origin * job.in.row;
    for (int64_t x = 0; x < job.across.positions; x++, patch += job.patch_stride) {
        struct taps columns = taps_at(job.across, x);
        const element *corner = row + columns.origin * job.in.column;
        bool whole = is_whole(job, rows, columns);
        if (!whole) fill_with_pad(job, patch);
        if (variant == NCHW_3X3 && whole && columns.origin + 4 <= job.across.size)
            copy_whole_3x3(job, patch, corner);
        else if (variant == NHWC)
            copy_nhwc(job, patch, corner, rows, columns);
        else
            copy_nchw(job, patch, corner, rows, columns);
        if (job.bias) patch[patch_size(job)] = job.one;
    }
}

INLINE void unfold(enum variant variant, struct job job, int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; item++) {
        int64_t y = item % job.down.positions, plane = item / job.down.positions;
        int64_t group = plane % job.groups, n = plane / job.groups;
        int64_t channel = group / job.repeats * job.channels;
        element *patches = job.patches + n * job.batch_stride + group * job.group_stride;
        unfold_row(variant, job, patches + y * job.across.positions * job.patch_stride,
                   job.image + n * job.in.batch + channel * job.in.channel, taps_at(job.down, y));
    }
}

void nchw(struct job job, int64_t begin, int64_t end) { unfold(NCHW, job, begin, end); }
void nhwc(struct job job, int64_t begin, int64_t end) { unfold(NHWC, job, begin, end); }

void nchw_3x3(struct job job, int64_t begin, int64_t end) {
    // Known to be so, but said here for the compiler.
    job.down.kernel = job.across.kernel = 3;
    job.down.dilation = job.across.dilation = job.in.column = 1;
    unfold(NCHW_3X3, job, begin, end);
}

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

INLINE void fill_with_pad(struct job job, element *patch) {
    vbytes pad = (vbytes)(job.pad + (velement){0});
    int64_t bytes = patch_size(job) * sizeof(element);
    for (int64_t i = 0; i < bytes; i += VECTOR_BYTES)
        store_bytes((char *)patch + i, pad, min(VECTOR_BYTES, bytes - i));
}

// These two copy the taps that lie inside the image. `corner` is the place of tap (0, 0).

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

// One row of window positions.
struct row {
    element *patches;
    const element *image; // the group's first channel, in the row of the window's top taps
    struct taps rows;
};

INLINE struct row row_of(struct job job, int64_t item) {
    int64_t y = item % job.down.positions, plane = item / job.down.positions;
    int64_t group = plane % job.groups, n = plane / job.groups;
    int64_t channel = group / job.repeats * job.channels;
    struct taps rows = taps_at(job.down, y);
    return (struct row){
        job.patches + n * job.batch_stride + group * job.group_stride +
            y * job.across.positions * job.patch_stride,
        job.image + n * job.in.batch + channel * job.in.channel + rows.origin * job.in.row, rows};
}

INLINE void unfold(bool planar, struct job job, struct row row) {
    element *patch = row.patches;
    for (int64_t x = 0; x < job.across.positions; x++, patch += job.patch_stride) {
        struct taps columns = taps_at(job.across, x);
        const element *corner = row.image + columns.origin * job.in.column;
        if (taps_inside(row.rows) < job.down.kernel || taps_inside(columns) < job.across.kernel)
            fill_with_pad(job, patch);
        if (planar)
            copy_nchw(job, patch, corner, row.rows, columns);
        else
            copy_nhwc(job, patch, corner, row.rows, columns);
        if (job.bias) patch[patch_size(job)] = job.one;
    }
}

void nchw(struct job job, int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; item++) unfold(true, job, row_of(job, item));
}

void nhwc(struct job job, int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; item++) unfold(false, job, row_of(job, item));
}

// The 3x3 patches from `first` up to `end`, which may reach into the padding.
INLINE void unfold_border(struct job job, struct row row, int64_t first, int64_t end) {
    for (int64_t x = first; x < end; x++) {
        int64_t left = x * job.across.stride - job.across.before;
        const element *corner = row.image + left;
        element *to = row.patches + x * job.patch_stride;
        for (int64_t c = 0; c < job.channels; c++, corner += job.in.channel) {
#pragma GCC unroll 9
            for (int tap = 0; tap < 9; tap++) {
                int ky = tap / 3, kx = tap % 3;
                bool inside = (uint64_t)(row.rows.origin + ky) < (uint64_t)job.down.size &&
                              (uint64_t)(left + kx) < (uint64_t)job.across.size;
                *to++ = inside ? corner[ky * job.in.row + kx] : job.pad;
            }
        }
        if (job.bias) *to = job.one;
    }
}

// Moves four elements at once, where the next move overwrites the fourth.
INLINE void move_3x3(element *to, const element *corner, int64_t row_stride, int last_move) {
    memcpy(to, corner, 4 * sizeof(element));
    memcpy(to + 3, corner + row_stride, 4 * sizeof(element));
    memcpy(to + 6, corner + 2 * row_stride, last_move * sizeof(element));
}

// The 3x3 patches that lie inside the image, with a column to spare on their right.
INLINE void unfold_interior(struct job job, struct row row, int64_t channels, int64_t first,
                            int64_t end) {
    for (int64_t x = first; x < end; x++) {
        const element *corner = row.image + x * job.across.stride - job.across.before;
        element *to = row.patches + x * job.patch_stride;
        for (int64_t c = 1; c < channels; c++, to += 9, corner += job.in.channel)
            move_3x3(to, corner, job.in.row, 4);
        move_3x3(to, corner, job.in.row, 3);
        if (job.bias) to[9] = job.one;
    }
}

// NCHW with a 3x3 window, no dilation and at least one channel.
void nchw_3x3(struct job job, int64_t begin, int64_t end) {
    struct slide across = job.across;
    int64_t first = min(divide_up(across.before, across.stride), across.positions);
    int64_t last = min(max(divide_up(across.before + across.size - 3, across.stride), first),
                       across.positions);
    for (int64_t item = begin; item < end; item++) {
        struct row row = row_of(job, item);
        for (int64_t c = 0; c < job.channels; c++)
            prefetch(row.image + c * job.in.channel + 8 * job.in.row,
                     min(job.down.stride, 3) * across.size * sizeof(element));
        int64_t interior_end = taps_inside(row.rows) == 3 ? last : first;
        unfold_border(job, row, 0, first);
        if (job.channels == 1)
            unfold_interior(job, row, 1, first, interior_end);
        else
            unfold_interior(job, row, job.channels, first, interior_end);
        unfold_border(job, row, interior_end, across.positions);
    }
}

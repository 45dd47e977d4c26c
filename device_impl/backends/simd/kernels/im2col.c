// im2col, plain, grouped or depthwise, for elements as wide as ELEMENT. It only moves bits.
// A work item is the patches of one row of window positions, in one group of one image.
#include "stream_buffer.h"
#include "window.h"

enum { ROWS_AHEAD = 8 };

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

    prefetch(corner + (job.down.kernel + 1) * job.in.row, job.channels * sizeof(element));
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

// The window positions from `first` up to `end` in one row.
struct stretch {
    element *patches;     // from the first position on
    const element *image; // the group's first channel, in the row of the window's top taps
    struct taps rows;
    int64_t first, end;
};

enum variant { NCHW, NCHW_3X3, NHWC };

INLINE void unfold_any(enum variant variant, struct job job, struct stretch s) {
    element *patch = s.patches;
    for (int64_t x = s.first; x < s.end; x++, patch += job.patch_stride) {
        struct taps columns = taps_at(job.across, x);
        const element *corner = s.image + columns.origin * job.in.column;
        if (taps_inside(s.rows) < job.down.kernel || taps_inside(columns) < job.across.kernel)
            fill_with_pad(job, patch);
        if (variant == NHWC)
            copy_nhwc(job, patch, corner, s.rows, columns);
        else
            copy_nchw(job, patch, corner, s.rows, columns);
        if (job.bias) patch[patch_size(job)] = job.one;
    }
}

INLINE void copy_border_3x3(struct job job, int64_t channels, element *to, const element *corner,
                            int64_t top, int64_t left) {
    for (int64_t c = 0; c < channels; c++, corner += job.in.channel) {
#pragma GCC unroll 9
        for (int tap = 0; tap < 9; tap++) {
            int ky = tap / 3, kx = tap % 3;
            bool inside = (uint64_t)(top + ky) < (uint64_t)job.down.size &&
                          (uint64_t)(left + kx) < (uint64_t)job.across.size;
            *to++ = inside ? corner[ky * job.in.row + kx] : job.pad;
        }
    }
}

// Moves four elements at once, where the next move overwrites the fourth.
INLINE void move_3x3(element *to, const element *corner, int64_t row_stride, int last_move) {
    memcpy(to, corner, 4 * sizeof(element));
    memcpy(to + 3, corner + row_stride, 4 * sizeof(element));
    memcpy(to + 6, corner + 2 * row_stride, last_move * sizeof(element));
}

INLINE void copy_interior_3x3(struct job job, int64_t channels, element *to,
                              const element *corner) {
    for (int64_t c = 1; c < channels; c++, to += 9, corner += job.in.channel)
        move_3x3(to, corner, job.in.row, 4);
    move_3x3(to, corner, job.in.row, 3);
}

INLINE void unfold_3x3(struct job job, int64_t channels, struct stretch s) {
    // An interior window has a column to spare on its right.
    uint64_t interior = taps_inside(s.rows) == 3 ? max(job.across.size - 3, 0) : 0;
    element *patch = s.patches;
    for (int64_t x = s.first; x < s.end; x++, patch += job.patch_stride) {
        int64_t left = x * job.across.stride - job.across.before;
        if (__builtin_expect((uint64_t)left < interior, true))
            copy_interior_3x3(job, channels, patch, s.image + left);
        else
            copy_border_3x3(job, channels, patch, s.image + left, s.rows.origin, left);
        if (job.bias) patch[9 * channels] = job.one;
    }
}

INLINE void unfold(enum variant variant, struct job job, int64_t begin, int64_t end) {
    int64_t patch_bytes = job.patch_stride * sizeof(element), positions = job.across.positions;
    int64_t at_a_time = job.stream ? divide_up(STREAM_BATCH, patch_bytes) : positions;
    struct stream_buffer output;
    open_stream_buffer(&output, job.stream);
    for (int64_t item = begin; item < end; item++) {
        int64_t y = item % job.down.positions, plane = item / job.down.positions;
        int64_t group = plane % job.groups, n = plane / job.groups;
        int64_t channel = group / job.repeats * job.channels;
        element *patches = job.patches + n * job.batch_stride + group * job.group_stride +
                           y * positions * job.patch_stride;
        struct stretch s = {.rows = taps_at(job.down, y)};
        s.image =
            job.image + n * job.in.batch + channel * job.in.channel + s.rows.origin * job.in.row;
        if (variant == NCHW_3X3)
            for (int64_t c = 0; c < job.channels; c++)
                prefetch(s.image + c * job.in.channel + ROWS_AHEAD * job.in.row,
                         min(job.down.stride, 3) * job.across.size * sizeof(element));
        for (; s.first < positions; s.first = s.end) {
            s.end = min(s.first + at_a_time, positions);
            s.patches = reserve(&output, patches + s.first * job.patch_stride,
                                (s.end - s.first) * patch_bytes);
            if (variant != NCHW_3X3)
                unfold_any(variant, job, s);
            else if (job.channels == 1)
                unfold_3x3(job, 1, s);
            else
                unfold_3x3(job, job.channels, s);
        }
    }
    close_stream_buffer(&output);
}

void nchw(struct job job, int64_t begin, int64_t end) { unfold(NCHW, job, begin, end); }
void nhwc(struct job job, int64_t begin, int64_t end) { unfold(NHWC, job, begin, end); }

// For a 3x3 window with no dilation, on at least one channel.
void nchw_3x3(struct job job, int64_t begin, int64_t end) { unfold(NCHW_3X3, job, begin, end); }

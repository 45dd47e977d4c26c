// im2col, plain, grouped or depthwise, for elements as wide as ELEMENT. It only moves bits.
// A work item is the patches of one row of window positions, in one group of one image.
#include "im2col_3x3.h"
#include "stream_buffer.h"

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

enum variant { NCHW, NCHW_3X3, NHWC };

INLINE void unfold_any(enum variant variant, struct job job, struct stretch s) {
    element *patch = s.patches;
    for (int64_t x = s.first; x < s.end; x++, patch += job.patch_stride) {
        struct taps columns = taps_at(job.across, x);
        const element *corner = s.image + columns.origin * job.in.column;
        if (taps_inside(s.rows) < job.down.kernel || taps_inside(columns) < job.across.kernel)
            fill_with_pad(job, patch, patch_size(job));
        if (variant == NHWC)
            copy_nhwc(job, patch, corner, s.rows, columns);
        else
            copy_nchw(job, patch, corner, s.rows, columns);
        if (job.bias) patch[patch_size(job)] = job.one;
    }
}

// Streaming needs no buffer if a patch is put together from aligned pieces, in order.
INLINE bool streams_directly(enum variant variant, struct job job) {
    if (!CAN_STREAM || !job.stream || job.bias || (uintptr_t)job.patches % VECTOR_BYTES)
        return false;
    if (variant == NHWC) return job.channels * sizeof(element) % VECTOR_BYTES == 0;
    int64_t windows = job.channels == 1 ? job.across.positions : job.channels;
    return variant == NCHW_3X3 && sizeof(element) == 4 && windows % 4 == 0;
}

// A whole row of NHWC patches, whose cells are whole vectors.
INLINE void stream_cells(struct job job, struct stretch s) {
    const vbytes pad = (vbytes)(job.pad + (velement){0});
    int64_t bytes = job.channels * sizeof(element);
    char *to = (char *)s.patches;
    for (int64_t x = 0; x < job.across.positions; x++) {
        struct taps columns = taps_at(job.across, x);
        const element *corner = s.image + columns.origin * job.in.column;
        prefetch(corner + (job.down.kernel + 1) * job.in.row, bytes);
        for (int64_t ky = 0; ky < job.down.kernel; ky++) {
            const element *cell = corner + ky * job.down.dilation * job.in.row;
            bool has_row = ky >= s.rows.first && ky < s.rows.end;
            for (int64_t kx = 0; kx < job.across.kernel; kx++, to += bytes) {
                const char *from = (const char *)(cell + kx * job.across.dilation * job.in.column);
                if (has_row && kx >= columns.first && kx < columns.end)
                    for (int64_t i = 0; i < bytes; i += VECTOR_BYTES)
                        stream_piece(to + i, from + i, VECTOR_BYTES);
                else
                    for (int64_t i = 0; i < bytes; i += VECTOR_BYTES) put_vector(to + i, pad, true);
            }
        }
    }
}

INLINE void unfold(enum variant variant, struct job job, struct stage stage, int64_t begin,
                   int64_t end) {
    int64_t patch_bytes = job.patch_stride * sizeof(element), positions = job.across.positions;
    int64_t at_a_time = job.stream ? divide_up(STREAM_BATCH, patch_bytes) : positions;
    struct stream_buffer output;
    open_stream_buffer(&output, job.stream);
    for (int64_t plane = begin / job.down.positions; plane * job.down.positions < end; plane++) {
        int64_t group = plane % job.groups, n = plane / job.groups;
        int64_t start = plane * job.down.positions;
        const element *image =
            job.image + n * job.in.batch + group / job.repeats * job.channels * job.in.channel;
        for (int64_t y = max(begin - start, 0); y < min(end - start, job.down.positions); y++) {
            element *patches = job.patches + n * job.batch_stride + group * job.group_stride +
                               y * positions * job.patch_stride;
            struct stretch s = {patches, .rows = taps_at(job.down, y)};
            s.image = image + s.rows.origin * job.in.row;
            if (variant == NCHW_3X3) stage_rows(job, &stage, s);
            if (streams_directly(variant, job)) {
                if (variant == NHWC)
                    stream_cells(job, s);
                else
                    stream_3x3(job, stage, s);
                continue;
            }
            if (variant == NCHW_3X3) prefetch_rows(job, s);
            for (; s.first < positions; s.first = s.end) {
                s.end = min(s.first + at_a_time, positions);
                s.patches = reserve(&output, patches + s.first * job.patch_stride,
                                    (s.end - s.first) * patch_bytes);
                if (variant == NCHW_3X3)
                    unfold_3x3(job, stage, s);
                else
                    unfold_any(variant, job, s);
            }
        }
    }
    close_stream_buffer(&output);
}

void nchw(struct job job, int64_t begin, int64_t end) {
    unfold(NCHW, job, (struct stage){0}, begin, end);
}
void nhwc(struct job job, int64_t begin, int64_t end) {
    unfold(NHWC, job, (struct stage){0}, begin, end);
}

// For a 3x3 window with no dilation, on at least one channel. The stage must fit on the stack.
void nchw_3x3(struct job job, int64_t begin, int64_t end) {
    int64_t reach = job.across.positions * job.across.stride + 3; // in ceil mode, past the pads
    int64_t pitch = max(job.across.before + job.across.size, reach);
    element cells[job.channels * 3 * pitch];
    fill_with_pad(job, cells, job.channels * 3 * pitch);
    unfold(NCHW_3X3, job, (struct stage){cells, pitch}, begin, end);
}

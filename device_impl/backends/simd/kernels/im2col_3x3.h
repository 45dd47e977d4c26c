// im2col for 3x3 windows on NCHW images.
#pragma once
#include "im2col.h"

// Copies of the three rows under a row of 3x3 windows, with their pads. No window then needs a
// test, and the channels lie in a few pages. A row stays in its slot while windows need it.
struct stage {
    element *cells;         // [channel][slot][pitch]
    int64_t pitch;          // it has a cell to spare
    const element *held[3]; // by slot, the row of the first channel; NULL for padding
    int64_t starts[3];      // by the windows' row, where its slot starts
};

INLINE void stage_rows(struct job job, struct stage *stage, struct stretch s) {
    for (int ky = 0; ky < 3; ky++) {
        int slot = (uint64_t)(s.rows.origin + job.down.before + ky) % 3;
        const element *row =
            ky >= s.rows.first && ky < s.rows.end ? s.image + ky * job.in.row : NULL;
        stage->starts[ky] = slot * stage->pitch;
        if (stage->held[slot] == row) continue;
        stage->held[slot] = row;
        element *to = stage->cells + slot * stage->pitch + job.across.before;
        for (int64_t c = 0; c < job.channels; c++, to += 3 * stage->pitch) {
            if (row)
                copy(to, row + c * job.in.channel, job.across.size);
            else
                fill_with_pad(job, to, job.across.size);
        }
    }
}

// Where the rows begin that will be staged a little later. One channel is passed more quickly.
INLINE const element *rows_ahead(struct job job, struct stretch s) {
    return s.image + (2 + (job.channels == 1 ? 4 : 1) * job.down.stride) * job.in.row;
}

INLINE void prefetch_rows(struct job job, struct stretch s) {
    for (int64_t c = 0; c < job.channels; c++)
        prefetch(rows_ahead(job, s) + c * job.in.channel,
                 min(job.down.stride, 3) * job.across.size * sizeof(element));
}

// Moves four elements at once, where the next move overwrites the fourth.
INLINE void move_3x3(element *to, const element *corner, struct stage stage, int last_move) {
    memcpy(to, corner + stage.starts[0], 4 * sizeof(element));
    memcpy(to + 3, corner + stage.starts[1], 4 * sizeof(element));
    memcpy(to + 6, corner + stage.starts[2], last_move * sizeof(element));
}

INLINE void unfold_3x3(struct job job, struct stage stage, struct stretch s) {
    for (int64_t x = s.first; x < s.end; x++, s.patches += job.patch_stride) {
        const element *corner = stage.cells + x * job.across.stride;
        element *to = s.patches;
        for (int64_t c = 1; c < job.channels; c++, to += 9, corner += 3 * stage.pitch)
            move_3x3(to, corner, stage, 4);
        move_3x3(to, corner, stage, 3);
        if (job.bias) to[9] = job.one;
    }
}

typedef element four __attribute__((vector_size(4 * sizeof(element))));

// Windows that lie so far `apart`, in fours: twelve runs of three elements are nine pieces of four.
OUT_OF_LINE void stream_windows(element *to, const element *corner, const int64_t starts[3],
                                int64_t apart, int64_t count, const element *ahead,
                                int64_t ahead_step) {
    const element *rows[] = {corner + starts[0], corner + starts[1], corner + starts[2]};
    for (int64_t at = 0; count > 0; count -= 4, ahead += ahead_step) {
        prefetch(ahead, 1);
        four r[12];
        EACH_OF(window, 4) {
            EACH_OF(ky, 3) memcpy(&r[3 * window + ky], rows[ky] + at, sizeof(four));
            at += apart;
        }
        EACH_OF(third, 3) {
            four a = r[4 * third], b = r[4 * third + 1], c = r[4 * third + 2], d = r[4 * third + 3];
            four pieces[] = {
                {a[0], a[1], a[2], b[0]}, {b[1], b[2], c[0], c[1]}, {c[2], d[0], d[1], d[2]}};
            EACH_OF(i, 3) stream_piece(to + 4 * i, &pieces[i], sizeof(four));
            to += 12;
        }
    }
}

// A whole row. With one channel, the windows of all its patches follow one another.
INLINE void stream_3x3(struct job job, struct stage stage, struct stretch s) {
    int64_t stride = job.across.stride, pace = stride * job.down.stride; // new cells for a window
    const element *ahead = rows_ahead(job, s);
    if (job.channels == 1)
        return stream_windows(s.patches, stage.cells, stage.starts, stride, job.across.positions,
                              ahead, 4 * pace);
    for (int64_t x = 0; x < job.across.positions; x++, ahead += pace)
        stream_windows(s.patches + x * job.patch_stride, stage.cells + x * stride, stage.starts,
                       3 * stage.pitch, job.channels, ahead + x % 4 * job.in.channel,
                       4 * job.in.channel);
}

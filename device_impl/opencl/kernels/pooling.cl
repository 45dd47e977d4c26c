// Pooling over any window. A work item makes one output for each of LANES channels, which in NCHW
// is one channel.
#include "pools.h"
#include "activation.h"

kernel void pool(const global element *restrict src, global element *restrict dst, images in,
                 images out, window w, pooling op, activation fused,
#ifdef INDICES
                 global uint *restrict indices, images indices_out, images dense_in,
#endif
                 axis vectors, axis down, axis across, index_t items) {
    index_t item = get_global_id(0);
    if (item >= items) return;
#ifdef NHWC
    index_t channel = split_off(&item, vectors) * LANES;
#endif
    index_t output_x = split_off(&item, across);
    index_t output_y = split_off(&item, down);
#ifndef NHWC
    index_t channel = split_off(&item, vectors);
#endif
    index_t image = item, count = in.channels - channel;
    index_t top = top_of(w, output_y), left = left_of(w, output_x);

    totals total = NEUTRAL;
#ifdef INDICES
    // A window always holds a real cell, and the first of them stands until a larger one comes.
    index_t first_y = max(top, (index_t)0), first_x = max(left, (index_t)0);
    uints winner = offset_of(dense_in, 0, channel, first_y, first_x);
#endif
    for (index_t ky = 0; ky < HEIGHT(w); ky++) {
        for (index_t kx = 0; kx < WIDTH(w); kx++) {
            index_t y = top + ky, x = left + kx;
            if (!has_cell(in, y, x)) continue;
            totals cell = term(load(src + offset_of(in, image, channel, y, x), count), op);
#ifdef INDICES
            winner = cell > total ? (uints)offset_of(dense_in, 0, channel, y, x) : winner;
#endif
            total = combine(total, cell);
        }
    }

    index_t cells = counted(top, HEIGHT(w), in.height, w.pad_bottom, op) *
                    counted(left, WIDTH(w), in.width, w.pad_right, op);
    elements pooled = from_real(activate(result(total, cells, op), fused), op.dst);
    store(pooled, dst + offset_of(out, image, channel, output_y, output_x), count);
#ifdef INDICES
    uint winners[LANES];
    STORE(winner, winners);
    indices += offset_of(indices_out, image, channel, output_y, output_x);
    for (int lane = 0; lane < LANES && lane < count; lane++)
        indices[lane] = winners[lane] + lane;
#endif
}

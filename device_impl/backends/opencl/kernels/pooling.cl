// Pooling over any window. A work item makes one output for each of LANES channels, which in NCHW
// is one channel.
#include "pools.h"
#include "activation.h"

kernel void pool(const global element *restrict src, global element *restrict dst, images in,
                 images out, window w, area counted, pooling op, activation fused,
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

#ifdef SIZE
    area cells = {top, top + SIZE, left, left + SIZE};
#else
    area cells = {max(top, (index_t)0), min(top + w.height, in.height), max(left, (index_t)0),
                  min(left + w.width, in.width)};
#endif
#ifdef INDICES
    // A window always holds a real cell, and the first of them stands until a larger one comes.
    uints winner = offset_of(dense_in, 0, channel, cells.top, cells.left);
#endif
    totals total = neutral(op);
    for (index_t y = cells.top; y < cells.bottom; y++) {
        for (index_t x = cells.left; x < cells.right; x++) {
#ifdef SIZE
            if (!has_cell(in, y, x)) continue;
#endif
            totals cell = term(load(src + offset_of(in, image, channel, y, x), count), op);
#ifdef INDICES
            winner = cell > total ? (uints)offset_of(dense_in, 0, channel, y, x) : winner;
#endif
            total = combine(total, cell, op);
        }
    }

    floats divisor = overlap(top, HEIGHT(w), counted.top, counted.bottom) *
                     overlap(left, WIDTH(w), counted.left, counted.right);
    elements pooled = stored(activate(result(total, divisor, op), fused), op);
    store(pooled, dst + offset_of(out, image, channel, output_y, output_x), count);
#ifdef INDICES
    uint winners[LANES];
    STORE(winner, winners);
    indices += offset_of(indices_out, image, channel, output_y, output_x);
    for (int lane = 0; lane < LANES && lane < count; lane++)
        indices[lane] = winners[lane] + lane;
#endif
}

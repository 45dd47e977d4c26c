// Rotary position embedding. The work items of a row take its vectors in turn.
#include "heads.h"

kernel void rope(const global element *x, const global element *cosines,
                 const global element *sines, global element *dst, steps x_steps, steps cos_steps,
                 steps sin_steps, steps dst_steps, axis heads, axis positions, axis parts,
                 index_t width, index_t pairs, int interleaved, index_t items) {
    index_t item = get_global_id(0);
    if (item >= items) return;
    const index_t start = split_off(&item, parts) * LANES, step = parts.extent * LANES;
    const index_t position = split_off(&item, positions), head = split_off(&item, heads);
    x += row_of(x_steps, item, head, position);
    cosines += row_of(cos_steps, item, head, position);
    sines += row_of(sin_steps, item, head, position);
    dst += row_of(dst_steps, item, head, position);

    if (interleaved) {
        const uints lanes = AS(uint, LANE_NUMBERS);
        for (index_t i = start; i < 2 * pairs; i += step) {
            index_t count = 2 * pairs - i;
            floats own = read(x + i, count), partner = shuffle(own, lanes ^ 1);
            floats c = shuffle(read(cosines + i / 2, count / 2), lanes >> 1);
            floats s = shuffle(read(sines + i / 2, count / 2), lanes >> 1);
            write(own * c + ((lanes & 1) == 0 ? -partner : partner) * s, dst + i, count);
        }
    } else {
        for (index_t i = start; i < pairs; i += step) {
            index_t count = pairs - i;
            floats x1 = read(x + i, count), x2 = read(x + pairs + i, count);
            floats c = read(cosines + i, count), s = read(sines + i, count);
            write(x1 * c - x2 * s, dst + i, count);
            write(x2 * c + x1 * s, dst + pairs + i, count);
        }
    }
    for (index_t i = 2 * pairs + start; i < width; i += step)
        store(load(x + i, width - i), dst + i, width - i);
}

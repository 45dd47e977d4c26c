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

    // A vector of pairs lies in two vectors of the row: one in each half, or side by side.
    for (index_t i = start; i < pairs; i += step) {
        index_t count = pairs - i;
        index_t low = interleaved ? 2 * i : i, high = interleaved ? low + LANES : pairs + i;
        index_t low_count = interleaved ? 2 * count : count, high_count = 2 * pairs - high;
        floats a = read(x + low, low_count), b = read(x + high, high_count);
        floats c = read(cosines + i, count), s = read(sines + i, count);
        floats x1 = interleaved ? (floats)(a.even, b.even) : a;
        floats x2 = interleaved ? (floats)(a.odd, b.odd) : b;
        floats y1 = x1 * c - x2 * s, y2 = x2 * c + x1 * s;
        a = y1, b = y2;
        if (interleaved) {
            a.even = y1.lo, a.odd = y2.lo;
            b.even = y1.hi, b.odd = y2.hi;
        }
        write(a, dst + low, low_count);
        write(b, dst + high, high_count);
    }
    for (index_t i = 2 * pairs + start; i < width; i += step)
        store(load(x + i, width - i), dst + i, width - i);
}

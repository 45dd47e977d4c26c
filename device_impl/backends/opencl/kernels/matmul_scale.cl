// Turns the sums of a product of quantized matrices into real values in F32, or into an S32 output.
#include "activation.h"
#include "rows.h"
#include "words.h"

// A work item takes one vector of a row. The second tensor of `layout` is the rows' scales, and
// `column_step` is 1 if the columns have scales of their own. `bias` may be NULL, and `dst` may be
// `sums`. Without scales, the output and the bias are S32.
kernel void scale(const global uint *sums, int are_floats, const global float *row_scales,
                  const global float *column_scales, index_t column_step, const global uint *bias,
                  global uint *dst, activation fused, rows layout, axis vectors, index_t columns,
                  index_t items) {
    index_t item = get_global_id(0);
    if (item >= items) return;
    index_t column = split_off(&item, vectors) * LANES, count = columns - column;
    offsets row = row_start(layout, item);

    uints words = load_words(sums + row.first + column, 1, count);
    uints addend = bias ? load_words(bias + column, 1, count) : (uints)0;
    if (row_scales) {
        floats total = are_floats ? AS(float, words) : CONVERT(float, AS(int, words));
        total *= row_scales[row.second];
        total *= load_floats(column_scales + column * column_step, column_step, count);
        words = AS(uint, activate(total + AS(float, addend), fused));
    } else {
        words = (are_floats ? AS(uint, CONVERT(int, rint(AS(float, words)))) : words) + addend;
    }
    store(words, dst + row.dst + column, count);
}

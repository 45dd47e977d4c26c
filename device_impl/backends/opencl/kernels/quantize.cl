// Between F32 and a stored type, per tensor or per channel.
#define PARAMETER floats
#include "walk.h"
#include "reals.h"
#include "words.h"

// The table's rows are scales, their inverses and zero points, with a column for each channel.
static quantization look_up(const global float *table, index_t channels, index_t step,
                            index_t count) {
    quantization q = {load_floats(table, step, count), load_floats(table + channels, step, count),
                      load_floats(table + 2 * channels, step, count)};
    return q;
}

kernel void quantize(const global float *src, const global float *table, global element *dst,
                     index_t channels, walk tensors) {
    FOR_EACH_VECTOR(at, tensors) {
        quantization q = look_up(table + at.second, channels, tensors.steps.second, at.count);
        store(from_real(load_floats(src + at.first, 1, at.count), q), dst + at.dst, at.count);
    }
}

kernel void dequantize(const global element *src, const global float *table, global float *dst,
                       index_t channels, walk tensors) {
    FOR_EACH_VECTOR(at, tensors) {
        quantization q = look_up(table + at.second, channels, tensors.steps.second, at.count);
        store_floats(to_real(load(src + at.first, at.count), q), dst + at.dst, at.count);
    }
}

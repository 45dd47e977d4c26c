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

#if defined(F8E4M3) || defined(F8E5M2)
// `limit` is the largest value where the conversion saturates, and else infinite. NaN passes it.
static elements codes_of(floats reals, quantization q, float limit) {
    floats steps = reals * q.inverse_scale;
    return from_real(fabs(steps) > limit ? copysign((floats)limit, steps) : steps, q);
}
static floats reals_of(elements codes, quantization q) { return to_real(codes, q) * q.scale; }
#else
static elements codes_of(floats reals, quantization q, float limit) { return from_real(reals, q); }
static floats reals_of(elements codes, quantization q) { return to_real(codes, q); }
#endif

kernel void quantize(const global float *src, const global float *table, global element *dst,
                     index_t channels, walk tensors, float limit) {
    FOR_EACH_VECTOR(at, tensors) {
        quantization q = look_up(table + at.second, channels, tensors.steps.second, at.count);
        store(codes_of(load_floats(src + at.first, 1, at.count), q, limit), dst + at.dst, at.count);
    }
}

kernel void dequantize(const global element *src, const global float *table, global float *dst,
                       index_t channels, walk tensors) {
    FOR_EACH_VECTOR(at, tensors) {
        quantization q = look_up(table + at.second, channels, tensors.steps.second, at.count);
        store_floats(reals_of(load(src + at.first, at.count), q), dst + at.dst, at.count);
    }
}

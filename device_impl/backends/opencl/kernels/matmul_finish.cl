// Turns the sums of a matrix product into its output: bias, scale, activation and rounding.
#include "walk.h"
#include "activation.h"
#include "reals.h"
#include "words.h"

// The walk's second tensors are the bias, which may be NULL, and the scales: one for each channel.
#ifdef LEAST
kernel void finish(const global int *sums, const global int *bias, const global float *scales,
#else
kernel void finish(const global float *sums, const global element *bias,
#endif
                   global element *dst, quantization dst_q, activation fused, walk tensors) {
    FOR_EACH_VECTOR(at, tensors) {
        index_t step = tensors.steps.second;
#ifdef LEAST
        ints total = load_ints(sums + at.first, 1, at.count);
        if (bias) total += load_ints(bias + at.second, step, at.count);
        floats result = CONVERT(float, total) * load_floats(scales + at.second, step, at.count);
#else
        floats result = load_floats(sums + at.first, 1, at.count);
        if (bias) result += to_real(load_or_repeat(bias + at.second, step, at.count), dst_q);
#endif
        store(from_real(activate(result, fused), dst_q), dst + at.dst, at.count);
    }
}

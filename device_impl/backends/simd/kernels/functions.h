// Transcendental functions of vectors. Only pow goes to libm, a lane at a time.
#pragma once
#include "simd.h"
#include <math.h>

INLINE vfloat power_of_two(vint exponent) { return (vfloat)((exponent + 127) << 23); }

// exp(x) = 2^n * exp(r), where r = x - n * log(2) is small enough for a short Taylor series.
INLINE vfloat exponential(vfloat x) {
    const float log_2 = 0.693147182f, log_2_rest = -1.90465421e-9f;
    const float series[] = {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1, 1};
    x = clamp(x, splat(-104), splat(89)); // past these it is zero or infinite anyway
    vint n = round_to_int(x * (1 / log_2));
    vfloat r = multiply_add(to_float(n), splat(-log_2), x);
    r = multiply_add(to_float(n), splat(-log_2_rest), r);
    vfloat sum = splat(1.f / 5040);
#pragma GCC unroll 7
    for (int i = 0; i < 7; i++) sum = multiply_add(sum, r, splat(series[i]));
    vint half = n >> 1; // 2^n itself may not be a normal float
    return sum * power_of_two(half) * power_of_two(n - half);
}

// The coefficients come highest power first.
INLINE vfloat polynomial(vfloat x, const float *coefficients, int count) {
    vfloat sum = splat(coefficients[0]);
#pragma GCC unroll 8
    for (int i = 1; i < count; i++) sum = multiply_add(sum, x, splat(coefficients[i]));
    return sum;
}

INLINE vfloat with_sign_of(vfloat x, vfloat size) {
    return (vfloat)((vint)size | ((vint)x & INT32_MIN));
}

// Formula 7.1.26 of Abramowitz and Stegun. Its error is absolute, which suits 1 + erf(x).
INLINE vfloat error_function(vfloat x) {
    const float fit[] = {1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
    vfloat t = 1 / (1 + 0.3275911f * absolute(x));
    return with_sign_of(x, absolute(1 - t * polynomial(t, fit, 5) * exponential(-x * x)));
}

// The Taylor series near 0, where the form with exp would cancel.
INLINE vfloat hyperbolic_tangent(vfloat x) {
    const float series[] = {5.90027441e-4f, -1.45583439e-3f, 3.59212804e-3f, -1382.f / 155925,
                            62.f / 2835,    -17.f / 315,     2.f / 15,       -1.f / 3};
    vfloat size = absolute(x), square = x * x;
    vfloat near = multiply_add(size * square, polynomial(square, series, 8), size);
    return with_sign_of(x, select_float(size < 0.6f, near, 1 - 2 / (exponential(2 * size) + 1)));
}

// For x from 1 up. log(2^n * (1 + f)) = n * log(2) + 2 * atanh(s), where s = f / (2 + f).
INLINE vfloat logarithm(vfloat x) {
    const float series[] = {2.f / 9, 2.f / 7, 2.f / 5, 2.f / 3};
    vint n = (vint)((vuint)x - (vuint)splat(0.707106781f)) >> 23;
    vfloat f = (vfloat)((vuint)x - ((vuint)n << 23)) - 1, s = f / (2 + f);
    vfloat rest = f - s * (f - s * s * polynomial(s * s, series, 4));
    return select_float(x < INFINITY, multiply_add(to_float(n), splat(0.693147182f), rest), x);
}

OUT_OF_LINE vfloat power(vfloat x, vfloat y) {
    for (int lane = 0; lane < LANES; lane++) x[lane] = powf(x[lane], y[lane]);
    return x;
}

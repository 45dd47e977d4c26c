// Transcendental functions of vectors. All but exp go to libm, a lane at a time.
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

OUT_OF_LINE vfloat each_lane(float function(float), vfloat x) {
    for (int lane = 0; lane < LANES; lane++) x[lane] = function(x[lane]);
    return x;
}

OUT_OF_LINE vfloat power(vfloat x, vfloat y) {
    for (int lane = 0; lane < LANES; lane++) x[lane] = powf(x[lane], y[lane]);
    return x;
}

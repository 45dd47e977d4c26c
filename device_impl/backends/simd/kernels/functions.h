// Transcendental functions of vectors.
#pragma once
#include "simd.h"
#include <math.h>

// The coefficients come highest power first.
INLINE vfloat polynomial(vfloat x, const float *coefficients, int count) {
    vfloat sum = splat(coefficients[0]);
    EACH_OF(i, count - 1) sum = multiply_add(sum, x, splat(coefficients[i + 1]));
    return sum;
}

// exp(x) = 2^n * exp(r), where r = x - n * log(2) is small enough for a short polynomial. This
// turns each of up to four x into exp(r + rest), and gives n + bias in the low bits of `exponents`.
// The vectors take turns, or the processor would mostly wait for the step before.
INLINE void reduce_exponentials(vfloat *x, int count, vfloat rest, int bias, vuint *exponents) {
    const float log_2 = 0.693147182f, log_2_rest = -1.90465421e-9f;
    // A minimax fit, with a relative error of 3.1e-9.
    const float fit[] = {
        1.38144672e-3f, 8.36878084e-3f, 4.16683927e-2f, 0.166665196f, 0.49999994f, 1, 1};
    vfloat shift = splat(0x1.8p23f + bias); // a sum with it has no bits left for a fraction
    vfloat n[4], r[4];
    EACH_OF(i, count) exponents[i] = (vuint)multiply_add(x[i], splat(1 / log_2), shift);
    EACH_OF(i, count) n[i] = (vfloat)exponents[i] - shift;
    EACH_OF(i, count) r[i] = multiply_add(n[i], splat(-log_2), x[i]);
    EACH_OF(i, count) r[i] = multiply_add(n[i], splat(-log_2_rest), r[i]) + rest;
    EACH_OF(i, count) x[i] = splat(fit[0]);
    EACH_OF(k, 6)
        EACH_OF(i, count) x[i] = multiply_add(x[i], r[i], splat(fit[k + 1]));
}

// exp(x + rest), in place. The rest is what rounding x to a float has left over.
INLINE void exponentials(vfloat *x, int count, vfloat rest) {
    vuint exponents[4];
    EACH_OF(i, count) x[i] = clamp(x[i], splat(-104), splat(89)); // zero or infinite from there on
    reduce_exponentials(x, count, rest, 2 * 127, exponents);
    EACH_OF(i, count) {
        vuint half = exponents[i] >> 1; // 2^n itself may not be a normal float
        x[i] = x[i] * (vfloat)(half << 23) * (vfloat)((exponents[i] - half) << 23);
    }
}

#define NO_REST splat(-0.f) // adding it changes nothing, so it costs nothing

INLINE vfloat exponential(vfloat x) {
    exponentials(&x, 1, NO_REST);
    return x;
}

// The same for x up to 0. It is shorter, as it may give 0 for a subnormal result.
INLINE void exponentials_of_negative(vfloat *x, int count) {
    vuint exponents[4];
    EACH_OF(i, count) x[i] = at_least(x[i], splat(-88));
    reduce_exponentials(x, count, NO_REST, 127, exponents);
    EACH_OF(i, count) x[i] *= (vfloat)(exponents[i] << 23);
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

// A normal, positive x as 2^n * (1 + f), with 1 + f between the roots of 1/2 and 2. Then
// log(x) = n * log(2) + 2 * atanh(s), where s = f / (2 + f).
INLINE vfloat fraction_of(vfloat x, vint *n) {
    *n = (vint)((vuint)x - (vuint)splat(0.707106781f)) >> 23;
    return (vfloat)((vuint)x - ((vuint)*n << 23)) - 1;
}

// For x from 1 up.
INLINE vfloat logarithm(vfloat x) {
    const float series[] = {2.f / 9, 2.f / 7, 2.f / 5, 2.f / 3};
    vint n;
    vfloat f = fraction_of(x, &n), s = f / (2 + f);
    vfloat rest = f - s * (f - s * s * polynomial(s * s, series, 4));
    return select_float(x < INFINITY, multiply_add(to_float(n), splat(0.693147182f), rest), x);
}

typedef double vdouble __attribute__((vector_size(LANES * sizeof(double))));
#define AS_DOUBLE(v) __builtin_convertvector(v, vdouble)

// exp(y * log(x)) for an x that is not negative. The product is formed in doubles, since exp turns
// its absolute error into a relative one, and it can be as large as 104.
INLINE vfloat power_of_size(vfloat x, vfloat y) {
    vint n, subnormal = x < 0x1p-126f, finite = (x > 0) & (x < INFINITY);
    vdouble f = AS_DOUBLE(fraction_of(select_float(subnormal, x * 0x1p23f, x), &n));
    vdouble s = f / (2 + f), q = s * s;
    vdouble series = 2 + q * (2. / 3 + q * (2. / 5 + q * (2. / 7 + q * (2. / 9 + q * (2. / 11)))));
    vdouble product =
        AS_DOUBLE(y) * (AS_DOUBLE(n - (subnormal & 23)) * 0.6931471805599453 + s * series);
    vfloat rounded = __builtin_convertvector(product, vfloat);
    vfloat rest = __builtin_convertvector(product - AS_DOUBLE(rounded), vfloat);
    rounded = select_float(finite, rounded, y * select_float(x == 0, splat(-INFINITY), x));
    exponentials(&rounded, 1, select_float(absolute(rounded) < 104, rest, splat(0)));
    return select_float((x == 1) | (y == 0), splat(1), rounded);
}

// With the special cases of C's pow. From 2^24 on, every float is whole and even.
OUT_OF_LINE vfloat power(vfloat x, vfloat y) {
    vfloat bounded = clamp(y, splat(-0x1p24f), splat(0x1p24f));
    vint nearest = round_to_int(bounded), whole = to_float(nearest) == bounded;
    vint sign = (vint)x & whole & (vint)((vuint)nearest << 31);
    vint undefined = (x < 0) & (x > -INFINITY) & ~whole;
    return (vfloat)((vint)power_of_size(absolute(x), y) | sign | undefined);
}

// Between stored values and the floats that they stand for.
#pragma once
#include "vectors.h"

// A kernel defines this as `floats` to give each lane a scale and a zero point of its own.
#ifndef PARAMETER
#define PARAMETER float
#endif

// real = (code - zero_point) * scale. Float types ignore it.
typedef struct {
    PARAMETER scale, inverse_scale, zero_point;
} quantization;

#if defined(F32)

static floats to_real(elements values, quantization q) { return values; }
static elements from_real(floats values, quantization q) { return values; }

#elif defined(F16)

// Many devices cannot compute in half, but all can convert it.
static floats to_real(elements bits, quantization q) {
    return VECTOR(vload_half)(0, (const half *)&bits);
}

static elements from_real(floats values, quantization q) {
    elements bits;
    VECTOR(vstore_half)(values, 0, (half *)&bits);
    return bits;
}

#elif defined(BF16)

static floats to_real(elements bits, quantization q) {
    return AS(float, CONVERT(uint, bits) << 16);
}

static elements from_real(floats values, quantization q) {
    uints bits = AS(uint, values);
    uints nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    return CONVERT(ushort, isnan(values) ? (uints)0x7FC0 : nearest_even);
}

#elif defined(F8E4M3) || defined(F8E5M2)

// The scale is left to the kernel, since a product needs it only once for each sum.
#include "fp8.h"
static floats to_real(elements codes, quantization q) { return decoded(codes); }
static elements from_real(floats values, quantization q) { return encoded(values); }

#else

// Floats near 1.5 * 2^23 are one apart, so adding this rounds to the nearest even integer and
// leaves it in the low bits. The bits of floats out of range, read as ints, are out of range too.
#define ROUNDER 0x1.8p23f

static floats to_real(elements codes, quantization q) {
    return (CONVERT(float, codes) - q.zero_point) * q.scale;
}

static elements from_real(floats values, quantization q) {
    floats rounded = values * q.inverse_scale + ROUNDER;
    ints code_0 = AS(int, (floats)(ROUNDER - q.zero_point));
    ints codes = max(AS(int, rounded), code_0 + (int)LEAST) - code_0;
    return CONVERT(ELEMENT, min(codes, (ints)GREATEST));
}

#endif

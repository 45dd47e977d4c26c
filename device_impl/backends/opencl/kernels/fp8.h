// Between floats and the codes of F8E4M3 or F8E5M2, by integer arithmetic on their bits.
#pragma once
#include "vectors.h"

// FIRST_SPECIAL is the code after the largest value: NaN in F8E4M3, and infinity in F8E5M2.
#ifdef F8E4M3
enum { FRACTION_BITS = 3, EXPONENT_BIAS = 7, FIRST_SPECIAL = 0x7F };
#else
enum { FRACTION_BITS = 2, EXPONENT_BIAS = 15, FIRST_SPECIAL = 0x7C };
#endif
enum {
    DROPPED_BITS = 23 - FRACTION_BITS,
    REBIAS = (127 - EXPONENT_BIAS) << 23,
    LEAST_NORMAL = REBIAS + (1 << 23),
    // Floats from this one on are as far apart as the subnormal codes.
    SUBNORMAL_GRID = LEAST_NORMAL + (DROPPED_BITS << 23),
    F32_INFINITY = 0x7F800000,
};

static floats decoded(elements codes) {
    uints code = CONVERT(uint, codes), size = code & 0x7F;
    floats on_grid = AS(float, size + (uint)SUBNORMAL_GRID) - as_float((uint)SUBNORMAL_GRID);
    uints bits = size << (uint)DROPPED_BITS;
    bits =
        size >= (uint)FIRST_SPECIAL ? (bits & 0x7FFFFF) | (uint)F32_INFINITY : bits + (uint)REBIAS;
    bits = size < (1u << FRACTION_BITS) ? AS(uint, on_grid) : bits;
    return AS(float, bits | (code & 0x80) << 24);
}

// To nearest, with ties to even. What is too large gives FIRST_SPECIAL.
static elements encoded(floats values) {
    uints bits = AS(uint, values), size = bits & 0x7FFFFFFF;
    uints odd = size >> (uint)DROPPED_BITS & 1;
    uints normal =
        (size - (uint)REBIAS + (1u << (DROPPED_BITS - 1)) - 1 + odd) >> (uint)DROPPED_BITS;
    floats on_grid = AS(float, size) + as_float((uint)SUBNORMAL_GRID);
    uints code = size < (uint)LEAST_NORMAL ? AS(uint, on_grid) - (uint)SUBNORMAL_GRID : normal;
    code = size > (uint)F32_INFINITY ? (uints)0x7F : min(code, (uints)FIRST_SPECIAL);
    return CONVERT(uchar, code | (bits >> 24 & 0x80));
}

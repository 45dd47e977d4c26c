// Between floats and the codes of F8E4M3 or F8E5M2, by integer arithmetic on their bits.
#pragma once
#include "simd.h"

struct fp8 {
    int32_t fraction_bits; // 0 for a type that is not FP8
    int32_t exponent_bias;
    int32_t first_special; // the code after the largest value: NaN in F8E4M3, infinity in F8E5M2
    float limit;           // a conversion clamps to this, which is infinite unless it saturates
};

enum { F32_INFINITY = 0x7f800000 };

INLINE int32_t dropped_bits(struct fp8 type) { return 23 - type.fraction_bits; }
INLINE int32_t rebias(struct fp8 type) { return (127 - type.exponent_bias) << 23; }

// The bits of the float from which on floats are as far apart as the subnormal codes.
INLINE vint subnormal_grid(struct fp8 type) {
    return splat_int(rebias(type) + ((1 + dropped_bits(type)) << 23));
}

INLINE vfloat decoded(struct fp8 type, vint codes) {
    vint size = codes & 0x7f, bits = size << dropped_bits(type), grid = subnormal_grid(type);
    vint special = (bits & 0x7fffff) | splat_int(F32_INFINITY);
    vint subnormal = (vint)((vfloat)(size + grid) - (vfloat)grid);
    bits = select_int(size >= type.first_special, special, bits + rebias(type));
    bits = select_int(size < 1 << type.fraction_bits, subnormal, bits);
    return (vfloat)((vuint)bits | (vuint)(codes & 0x80) << 24);
}

// To nearest, with ties to even.
INLINE vint encoded(struct fp8 type, vfloat values) {
    vfloat clamped = at_most(absolute(values), splat(type.limit));
    vint size = (vint)clamped, grid = subnormal_grid(type);
    vint just_under_half = splat_int((1 << (dropped_bits(type) - 1)) - 1);
    vint odd = size >> dropped_bits(type) & 1;
    vint normal = (size - rebias(type) + just_under_half + odd) >> dropped_bits(type);
    vint subnormal = (vint)(clamped + (vfloat)grid) - grid;
    vint code = select_int(size < rebias(type) + (1 << 23), subnormal, normal);
    code = select_int(code > type.first_special, splat_int(type.first_special), code);
    return select_int(values != values, splat_int(0x7f), code) | ((vint)values >> 24 & 0x80);
}

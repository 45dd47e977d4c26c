// Loads and stores of up to LANES elements of any type, as 32-bit integers or as real values.
// Where `type` is a constant, only its own case is compiled.
#pragma once
#include "simd.h"

enum type { F32, F16, BF16, U8, S8, U16, S16, S32, U32 };

// An integer in `data` stands for the real value (integer - zero_point) * scale.
struct tensor {
    char *data;
    float scale;
    int32_t zero_point;
};

INLINE int size_of(enum type type) {
    return type == F32 || type >= S32 ? 4 : type == U8 || type == S8 ? 1 : 2;
}

INLINE int32_t least_of(enum type type) {
    return type == S8 ? INT8_MIN : type == S16 ? INT16_MIN : type == S32 ? INT32_MIN : 0;
}

INLINE int32_t greatest_of(enum type type) {
    return type == U8 ? UINT8_MAX : type == U16 ? UINT16_MAX : ~least_of(type);
}

INLINE vbytes load_elements(int size, const char *data, int64_t at, int64_t count) {
    if (__builtin_constant_p(count) && count == 1) {
        uint32_t element = 0;
        memcpy(&element, data + at * size, size);
        return (vbytes)(vuint){element};
    }
    return load_part(data + at * size, count * size, LANES * size);
}

INLINE void store_elements(int size, char *data, int64_t at, vbytes v, int64_t count) {
    store_part(data + at * size, v, count * size, LANES * size);
}

INLINE vint load_integers(enum type type, const char *data, int64_t at, int64_t count) {
    switch (type) {
    case U8: return widen_u8(load_elements(1, data, at, count));
    case S8: return widen_s8(load_elements(1, data, at, count));
    case U16: return widen_u16(load_elements(2, data, at, count));
    case S16: return widen_s16(load_elements(2, data, at, count));
    default: return (vint)load_elements(4, data, at, count);
    }
}

// From element i of a run that starts at `at`. With a stride of 0, its one element is repeated.
INLINE vint integer_operand(enum type type, const char *data, int64_t at, int64_t stride, int64_t i,
                            int64_t count) {
    return stride ? load_integers(type, data, at + i, count)
                  : splat_int(load_integers(type, data, at, 1)[0]);
}

// Keeps the low bits of what does not fit.
INLINE void store_integers(enum type type, char *data, int64_t at, vint v, int64_t count) {
    if (type == U8 || type == S8) return store_elements(1, data, at, narrow_8(v), count);
    if (type == U16 || type == S16) return store_elements(2, data, at, narrow_16(v), count);
    store_elements(4, data, at, (vbytes)v, count);
}

INLINE vfloat dequantized(vint codes, vfloat scale, vint zero_point) {
    return to_float(codes - zero_point) * scale;
}

// Real values, counted in steps of the scale, as codes of a type of at most 16 bits.
INLINE vint codes_of(enum type type, vfloat steps, vint zero_point) {
    vfloat least = to_float(least_of(type) - zero_point);
    vfloat greatest = to_float(greatest_of(type) - zero_point);
    return round_to_int(clamp(steps, least, greatest)) + zero_point;
}

INLINE vint rounded_to_bf16(vfloat v) {
    vuint bits = (vuint)v, just_under_half = (vuint)splat_int(0x7fff), odd = bits >> 16 & 1;
    return select_int(v != v, splat_int(0x7fc0), (vint)((bits + just_under_half + odd) >> 16));
}

INLINE vfloat load_real(enum type type, struct tensor t, int64_t at, int64_t count) {
    switch (type) {
    case F32: return (vfloat)load_elements(4, t.data, at, count);
    case F16: return widen_f16(load_elements(2, t.data, at, count));
    case BF16: return (vfloat)((vuint)load_integers(U16, t.data, at, count) << 16);
    default:
        return dequantized(load_integers(type, t.data, at, count), splat(t.scale),
                           splat_int(t.zero_point));
    }
}

INLINE void store_real(enum type type, struct tensor t, int64_t at, vfloat v, int64_t count) {
    switch (type) {
    case F32: return store_elements(4, t.data, at, (vbytes)v, count);
    case F16: return store_elements(2, t.data, at, narrow_f16(v), count);
    case BF16: return store_integers(U16, t.data, at, rounded_to_bf16(v), count);
    default:
        store_integers(type, t.data, at, codes_of(type, v * (1 / t.scale), splat_int(t.zero_point)),
                       count);
    }
}

// A whole vector, past the caches. Its place must be aligned to its size.
INLINE void stream_real(enum type type, struct tensor t, int64_t at, vfloat v) {
    char stored[VECTOR_BYTES];
    store_real(type, (struct tensor){stored, t.scale, t.zero_point}, 0, v, LANES);
    stream_piece(t.data + at * size_of(type), stored, LANES * size_of(type));
}

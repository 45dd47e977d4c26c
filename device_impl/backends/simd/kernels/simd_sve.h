// simd.h for SVE, at the length that -msve-vector-bits gives. It needs nothing of SVE2.
#include <arm_sve.h>

INLINE vbytes load_part(const void *from, int64_t bytes, int most) {
    return svld1_u8(svwhilelt_b8_s64(0, bytes), from);
}

INLINE void store_part(void *to, vbytes v, int64_t bytes, int most) {
    svst1_u8(svwhilelt_b8_s64(0, bytes), to, v);
}

INLINE vint widen_u8(vbytes v) { return svreinterpret_s32(svunpklo_u32(svunpklo_u16(v))); }
INLINE vint widen_s8(vbytes v) { return svunpklo_s32(svunpklo_s16(svreinterpret_s8_u8(v))); }
INLINE vint widen_u16(vbytes v) { return svreinterpret_s32(svunpklo_u32(svreinterpret_u16_u8(v))); }
INLINE vint widen_s16(vbytes v) { return svunpklo_s32(svreinterpret_s16_u8(v)); }

INLINE vbytes narrow_16(vint v) {
    svuint16_t halves = svreinterpret_u16_s32(v);
    return svreinterpret_u8(svuzp1(halves, halves));
}
INLINE vbytes narrow_8(vint v) { return svuzp1_u8(narrow_16(v), narrow_16(v)); }

// A conversion keeps each half in the low bits of its 32-bit lane.
INLINE vfloat widen_f16(vbytes v) {
    return svcvt_f32_f16_x(svptrue_b32(), svreinterpret_f16_s32(widen_u16(v)));
}
INLINE vbytes narrow_f16(vfloat v) {
    return narrow_16(svreinterpret_s32(svcvt_f16_f32_x(svptrue_b32(), v)));
}

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) {
    return svmla_f32_x(svptrue_b32(), c, a, b);
}
INLINE vfloat square_root(vfloat v) { return svsqrt_f32_x(svptrue_b32(), v); }
INLINE vfloat at_least(vfloat v, vfloat bound) { return svmax_f32_x(svptrue_b32(), v, bound); }
INLINE vfloat at_most(vfloat v, vfloat bound) { return svmin_f32_x(svptrue_b32(), v, bound); }
INLINE vint round_to_int(vfloat v) {
    return svcvt_s32_f32_x(svptrue_b32(), svrintn_f32_x(svptrue_b32(), v));
}
INLINE vbytes larger_bytes(vbytes x, vbytes y) { return svmax_u8_x(svptrue_b8(), x, y); }
INLINE vfloat even_lanes(vfloat low, vfloat high) { return svuzp1_f32(low, high); }

// simd.h for NEON on AArch64. It needs nothing past Armv8.0.
#include <arm_neon.h>
#include "simd_tails.h"

INLINE vbytes load_part(const void *from, int64_t bytes, int most) {
    if (RARELY(bytes < most)) return (vbytes)load_tail(from, bytes);
    if (most == 16) return (vbytes)vld1q_u8(from);
    uint64_t low = 0;
    memcpy(&low, from, most);
    return (vbytes)vcombine_u8(vcreate_u8(low), vdup_n_u8(0));
}

INLINE void store_part(void *to, vbytes v, int64_t bytes, int most) {
    if (RARELY(bytes < most)) return store_tail(to, (vwords)v, bytes);
    if (most == 16) return vst1q_u8(to, (uint8x16_t)v);
    memcpy(to, &v, most);
}

INLINE vint widen_u16(vbytes v) { return (vint)vmovl_u16(vget_low_u16((uint16x8_t)v)); }
INLINE vint widen_s16(vbytes v) { return (vint)vmovl_s16(vget_low_s16((int16x8_t)v)); }
INLINE vint widen_u8(vbytes v) { return widen_u16((vbytes)vmovl_u8(vget_low_u8((uint8x16_t)v))); }
INLINE vint widen_s8(vbytes v) { return widen_s16((vbytes)vmovl_s8(vget_low_s8((int8x16_t)v))); }
INLINE vfloat widen_f16(vbytes v) { return (vfloat)vcvt_f32_f16(vget_low_f16((float16x8_t)v)); }

INLINE vbytes narrow_16(vint v) { return (vbytes)vuzp1q_u16((uint16x8_t)v, (uint16x8_t)v); }
INLINE vbytes narrow_8(vint v) {
    uint8x16_t halves = (uint8x16_t)narrow_16(v);
    return (vbytes)vuzp1q_u8(halves, halves);
}
INLINE vbytes narrow_f16(vfloat v) {
    float16x4_t halves = vcvt_f16_f32(v);
    return (vbytes)vcombine_f16(halves, halves);
}

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return vfmaq_f32(c, a, b); }
INLINE vfloat square_root(vfloat v) { return vsqrtq_f32(v); }
INLINE vfloat at_least(vfloat v, vfloat bound) { return vmaxq_f32(v, bound); }
INLINE vfloat at_most(vfloat v, vfloat bound) { return vminq_f32(v, bound); }
INLINE vint round_to_int(vfloat v) { return vcvtnq_s32_f32(v); }
INLINE vbytes larger_bytes(vbytes x, vbytes y) { return vmaxq_u8(x, y); }
INLINE vfloat even_lanes(vfloat low, vfloat high) { return vuzp1q_f32(low, high); }

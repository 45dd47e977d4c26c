// simd.h for RVV 1.0 with Zvfhmin, at the length that -mrvv-vector-bits gives. A vector is one
// register.
#include <riscv_vector.h>

INLINE vbytes load_part(const void *from, int64_t bytes, int most) {
    return __riscv_vle8_v_u8m1_tu((vbytes){0}, from, bytes); // "tail undisturbed" keeps the zeros
}

INLINE void store_part(void *to, vbytes v, int64_t bytes, int most) {
    __riscv_vse8_v_u8m1(to, v, bytes);
}

// Narrow elements take a quarter or a half of a register.
INLINE vuint8mf4_t quarter_of(vbytes v) { return __riscv_vlmul_trunc_v_u8m1_u8mf4(v); }
INLINE vuint16mf2_t half_of(vbytes v) {
    return __riscv_vlmul_trunc_u16mf2(__riscv_vreinterpret_v_u8m1_u16m1(v));
}
INLINE vbytes whole_of(vuint16mf2_t v) {
    return __riscv_vreinterpret_u8m1(__riscv_vlmul_ext_u16m1(v));
}

INLINE vint widen_u8(vbytes v) {
    return __riscv_vreinterpret_i32m1(__riscv_vzext_vf4(quarter_of(v), LANES));
}
INLINE vint widen_s8(vbytes v) {
    return __riscv_vsext_vf4(__riscv_vreinterpret_i8mf4(quarter_of(v)), LANES);
}
INLINE vint widen_u16(vbytes v) {
    return __riscv_vreinterpret_i32m1(__riscv_vzext_vf2(half_of(v), LANES));
}
INLINE vint widen_s16(vbytes v) {
    return __riscv_vsext_vf2(__riscv_vreinterpret_i16mf2(half_of(v)), LANES);
}
INLINE vfloat widen_f16(vbytes v) {
    return __riscv_vfwcvt_f(__riscv_vreinterpret_f16mf2(half_of(v)), LANES);
}

INLINE vuint16mf2_t low_halves(vint v) { return __riscv_vncvt_x_x_w_u16mf2((vuint)v, LANES); }
INLINE vbytes narrow_16(vint v) { return whole_of(low_halves(v)); }
INLINE vbytes narrow_8(vint v) {
    return __riscv_vlmul_ext_u8m1(__riscv_vncvt_x(low_halves(v), LANES));
}
INLINE vbytes narrow_f16(vfloat v) {
    return whole_of(__riscv_vreinterpret_u16mf2(__riscv_vfncvt_f_f_w_f16mf2(v, LANES)));
}

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) {
    return __riscv_vfmacc_vv_f32m1(c, a, b, LANES);
}
INLINE vfloat square_root(vfloat v) { return __riscv_vfsqrt_v_f32m1(v, LANES); }

// vfmax and vfmin would drop a NaN.
INLINE vfloat at_least(vfloat v, vfloat bound) {
    return __riscv_vmerge_vvm_f32m1(v, bound, __riscv_vmflt_vv_f32m1_b32(v, bound, LANES), LANES);
}
INLINE vfloat at_most(vfloat v, vfloat bound) {
    return __riscv_vmerge_vvm_f32m1(v, bound, __riscv_vmflt_vv_f32m1_b32(bound, v, LANES), LANES);
}

INLINE vint round_to_int(vfloat v) { return __riscv_vfcvt_x_f_v_i32m1(v, LANES); }
INLINE vbytes larger_bytes(vbytes x, vbytes y) { return __riscv_vmaxu_vv_u8m1(x, y, VECTOR_BYTES); }

// The even lanes are the low halves of the pair's 64-bit elements.
INLINE vfloat even_lanes(vfloat low, vfloat high) {
    vuint32m2_t pair = __riscv_vcreate_v_u32m1_u32m2((vuint)low, (vuint)high);
    return __riscv_vreinterpret_f32m1(__riscv_vncvt_x(__riscv_vreinterpret_u64m2(pair), LANES));
}

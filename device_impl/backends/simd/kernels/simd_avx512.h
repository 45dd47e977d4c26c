// simd.h for AVX-512 (F, BW and VL).
#include "simd_x86.h"

// Masks are kept for the ends of rows: on Zen, a masked stream runs at a fraction of the speed.
INLINE vbytes load_part(const void *from, int64_t bytes, int most) {
    if (bytes < most) return (vbytes)_mm512_maskz_loadu_epi8((1ull << bytes) - 1, from);
    if (most == 16) return (vbytes)_mm512_castsi128_si512(_mm_loadu_si128(from));
    if (most == 32) return (vbytes)_mm512_castsi256_si512(_mm256_loadu_si256(from));
    return (vbytes)_mm512_loadu_si512(from);
}

INLINE __m128i quarter_of(vbytes v) { return _mm512_castsi512_si128((__m512i)v); }
INLINE __m256i half_of(vbytes v) { return _mm512_castsi512_si256((__m512i)v); }

INLINE void store_part(void *to, vbytes v, int64_t bytes, int most) {
    if (bytes < most) return _mm512_mask_storeu_epi8(to, (1ull << bytes) - 1, (__m512i)v);
    if (most == 16) return _mm_storeu_si128(to, quarter_of(v));
    if (most == 32) return _mm256_storeu_si256(to, half_of(v));
    _mm512_storeu_si512(to, (__m512i)v);
}

INLINE vint widen_u8(vbytes v) { return (vint)_mm512_cvtepu8_epi32(quarter_of(v)); }
INLINE vint widen_s8(vbytes v) { return (vint)_mm512_cvtepi8_epi32(quarter_of(v)); }
INLINE vint widen_u16(vbytes v) { return (vint)_mm512_cvtepu16_epi32(half_of(v)); }
INLINE vint widen_s16(vbytes v) { return (vint)_mm512_cvtepi16_epi32(half_of(v)); }
INLINE vfloat widen_f16(vbytes v) { return _mm512_cvtph_ps(half_of(v)); }

INLINE vbytes narrow_8(vint v) {
    return (vbytes)_mm512_castsi128_si512(_mm512_cvtepi32_epi8((__m512i)v));
}
INLINE vbytes narrow_16(vint v) {
    return (vbytes)_mm512_castsi256_si512(_mm512_cvtepi32_epi16((__m512i)v));
}
INLINE vbytes narrow_f16(vfloat v) {
    return (vbytes)_mm512_castsi256_si512(_mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

// Four vectors plus a zero point, saturated to unsigned bytes. Packing works within each quarter.
INLINE vbytes saturated_bytes(const vint v[4], int16_t zero_point) {
    __m512i zero = _mm512_set1_epi16(zero_point);
    __m512i low = _mm512_adds_epi16(_mm512_packs_epi32((__m512i)v[0], (__m512i)v[1]), zero);
    __m512i high = _mm512_adds_epi16(_mm512_packs_epi32((__m512i)v[2], (__m512i)v[3]), zero);
    vint order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (vbytes)_mm512_permutexvar_epi32((__m512i)order, _mm512_packus_epi16(low, high));
}

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vfloat square_root(vfloat v) { return _mm512_sqrt_ps(v); }
INLINE vfloat at_least(vfloat v, vfloat bound) { return _mm512_max_ps(bound, v); }
INLINE vfloat at_most(vfloat v, vfloat bound) { return _mm512_min_ps(bound, v); }
INLINE vint round_to_int(vfloat v) { return (vint)_mm512_cvtps_epi32(v); }
INLINE vbytes larger_bytes(vbytes x, vbytes y) {
    return (vbytes)_mm512_max_epu8((__m512i)x, (__m512i)y);
}

INLINE vfloat even_lanes(vfloat low, vfloat high) {
    vint even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return _mm512_permutex2var_ps(low, (__m512i)even, high);
}

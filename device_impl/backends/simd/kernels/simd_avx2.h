// simd.h for AVX2, with FMA and F16C.
#include "simd_tails.h"
#include "simd_x86.h"

INLINE __m128i half_of(vbytes v) { return _mm256_castsi256_si128((__m256i)v); }

OUT_OF_LINE vbytes load_short(const char *from, int64_t bytes) {
    __m128i tail = (__m128i)load_tail(from + (bytes & 16), bytes & 15);
    if (bytes < 16) return (vbytes)_mm256_zextsi128_si256(tail);
    return (vbytes)_mm256_set_m128i(tail, _mm_loadu_si128((const void *)from));
}

OUT_OF_LINE void store_short(char *to, vbytes v, int64_t bytes) {
    if (bytes >= 16) _mm_storeu_si128((void *)to, half_of(v));
    __m128i tail = bytes < 16 ? half_of(v) : _mm256_extracti128_si256((__m256i)v, 1);
    store_tail(to + (bytes & 16), (vwords)tail, bytes & 15);
}

INLINE vbytes load_part(const void *from, int64_t bytes, int most) {
    if (RARELY(bytes < most)) {
        if (bytes % 4) return load_short(from, bytes);
        vint wanted = (vint){0, 4, 8, 12, 16, 20, 24, 28} < (int32_t)bytes;
        return (vbytes)_mm256_maskload_epi32(from, (__m256i)wanted);
    }
    if (most == 8) return (vbytes)_mm256_castsi128_si256(_mm_loadl_epi64(from));
    if (most == 16) return (vbytes)_mm256_castsi128_si256(_mm_loadu_si128(from));
    return (vbytes)_mm256_loadu_si256(from);
}

INLINE void store_part(void *to, vbytes v, int64_t bytes, int most) {
    if (RARELY(bytes < most)) return store_short(to, v, bytes);
    if (most == 8) return _mm_storel_epi64(to, half_of(v));
    if (most == 16) return _mm_storeu_si128(to, half_of(v));
    _mm256_storeu_si256(to, (__m256i)v);
}

INLINE vint widen_u8(vbytes v) { return (vint)_mm256_cvtepu8_epi32(half_of(v)); }
INLINE vint widen_s8(vbytes v) { return (vint)_mm256_cvtepi8_epi32(half_of(v)); }
INLINE vint widen_u16(vbytes v) { return (vint)_mm256_cvtepu16_epi32(half_of(v)); }
INLINE vint widen_s16(vbytes v) { return (vint)_mm256_cvtepi16_epi32(half_of(v)); }
INLINE vfloat widen_f16(vbytes v) { return _mm256_cvtph_ps(half_of(v)); }

// Bytes can be shuffled only within each half of a vector, so the halves are joined afterwards.
INLINE vbytes narrow_8(vint v) {
    __m256i picked = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
    return (vbytes)_mm256_permutevar8x32_epi32(picked, (__m256i)(vint){0, 4});
}
INLINE vbytes narrow_16(vint v) {
    __m256i picked = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi64x(0x0d0c090805040100));
    return (vbytes)_mm256_permute4x64_epi64(picked, _MM_SHUFFLE(3, 1, 2, 0));
}
INLINE vbytes narrow_f16(vfloat v) {
    return (vbytes)_mm256_castsi128_si256(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

// Four vectors plus a zero point, saturated to unsigned bytes. Packing works within each half.
INLINE vbytes saturated_bytes(const vint v[4], int16_t zero_point) {
    __m256i zero = _mm256_set1_epi16(zero_point);
    __m256i low = _mm256_adds_epi16(_mm256_packs_epi32((__m256i)v[0], (__m256i)v[1]), zero);
    __m256i high = _mm256_adds_epi16(_mm256_packs_epi32((__m256i)v[2], (__m256i)v[3]), zero);
    vint order = {0, 4, 1, 5, 2, 6, 3, 7};
    return (vbytes)_mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high), (__m256i)order);
}

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vfloat square_root(vfloat v) { return _mm256_sqrt_ps(v); }
INLINE vfloat at_least(vfloat v, vfloat bound) { return _mm256_max_ps(bound, v); }
INLINE vfloat at_most(vfloat v, vfloat bound) { return _mm256_min_ps(bound, v); }
INLINE vint round_to_int(vfloat v) { return (vint)_mm256_cvtps_epi32(v); }
INLINE vbytes larger_bytes(vbytes x, vbytes y) {
    return (vbytes)_mm256_max_epu8((__m256i)x, (__m256i)y);
}

INLINE vfloat even_lanes(vfloat low, vfloat high) {
    __m256d pairs = (__m256d)_mm256_shuffle_ps(low, high, _MM_SHUFFLE(2, 0, 2, 0));
    return (vfloat)_mm256_permute4x64_pd(pairs, _MM_SHUFFLE(3, 1, 2, 0));
}

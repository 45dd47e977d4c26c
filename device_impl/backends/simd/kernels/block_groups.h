// Loads a group of blocks at once, so that each block fills 16 bytes, or four lanes, of a vector.
#pragma once
#include "blocks.h"

enum { GROUP = VECTOR_BYTES / HALF };

typedef int16_t vshorts __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vushorts __attribute__((vector_size(VECTOR_BYTES)));

// 16 bytes of each block.
INLINE vbytes load_halves(const char *from, int stride) {
#if defined(__AVX2__)
    __m256i pair = _mm256_loadu2_m128i((const void *)(from + stride), (const void *)from);
#if defined(__AVX512BW__)
    from += 2 * stride;
    __m256i next = _mm256_loadu2_m128i((const void *)(from + stride), (const void *)from);
    return (vbytes)_mm512_inserti64x4(_mm512_castsi256_si512(pair), next, 1);
#else
    return (vbytes)pair;
#endif
#else
    vbytes halves;
    for (int i = 0; i < GROUP; i++) memcpy((char *)&halves + i * HALF, from + i * stride, HALF);
    return halves;
#endif
}

// The scale of each block in its four lanes.
INLINE vfloat load_scales(enum block_type type, const char *from) {
    vint bits = {0};
    // An F16 takes half a lane until it is widened, so each fills two lanes at first.
    vint owner = lane_numbers() / (type == MXFP4 ? 4 : 2) % GROUP;
#pragma GCC unroll 16
    for (int i = 0; i < GROUP; i++, from += block_bytes(type)) {
        uint16_t half;
        memcpy(&half, from, sizeof half);
        vint own = type == MXFP4 ? splat_int((uint8_t)*from) : (vint)(half + (vushorts){0});
        bits = select_int(owner == i, own, bits);
    }
    return type == MXFP4 ? halved_powers(bits) : widen_f16((vbytes)bits);
}

// In each 16-bit lane, the sum of two products of an unsigned byte below 32 and a signed one.
INLINE vshorts pair_products(vbytes codes, vchars x) {
#if defined(__AVX512BW__)
    return (vshorts)_mm512_maddubs_epi16((__m512i)codes, (__m512i)x);
#elif defined(__AVX2__)
    return (vshorts)_mm256_maddubs_epi16((__m256i)codes, (__m256i)x);
#else
    vshorts even = (vshorts)((vushorts)x << 8) >> 8, odd = (vshorts)x >> 8;
    return ((vshorts)codes & 255) * even + ((vshorts)codes >> 8) * odd;
#endif
}

INLINE vint pair_sums(vshorts v) {
#if defined(__AVX512BW__)
    return (vint)_mm512_madd_epi16((__m512i)v, _mm512_set1_epi16(1));
#elif defined(__AVX2__)
    return (vint)_mm256_madd_epi16((__m256i)v, _mm256_set1_epi16(1));
#else
    return ((vint)((vuint)v << 16) >> 16) + ((vint)v >> 16);
#endif
}

// In each 16-bit lane, the sum of four products: two from each half of the block.
INLINE vshorts dot_bytes(vbytes first, vbytes second, vchars x_first, vchars x_second) {
    return pair_products(first, x_first) + pair_products(second, x_second);
}

// Of four groups, lane i of each block gets the sum of that block's four lanes in group i.
// With `in_halves`, the two 16-bit halves of a lane are summed apart.
INLINE vint block_sums(const vint groups[4], bool in_halves) {
#define ADD(x, y) (in_halves ? (vint)((vshorts)(x) + (vshorts)(y)) : (x) + (y))
#if defined(__AVX2__)
#if defined(__AVX512BW__)
#define MIX(how, x, y) (vint) _mm512_unpack##how((__m512i)(x), (__m512i)(y))
#else
#define MIX(how, x, y) (vint) _mm256_unpack##how((__m256i)(x), (__m256i)(y))
#endif
    vint first = ADD(MIX(lo_epi32, groups[0], groups[1]), MIX(hi_epi32, groups[0], groups[1]));
    vint second = ADD(MIX(lo_epi32, groups[2], groups[3]), MIX(hi_epi32, groups[2], groups[3]));
    return ADD(MIX(lo_epi64, first, second), MIX(hi_epi64, first, second));
#else
    vint sums = {0};
    for (int i = 0; i < 4; i++) {
        vint term = {0};
        for (int lane = 0; lane < LANES; lane++) term[lane] = groups[lane % 4][lane / 4 * 4 + i];
        sums = ADD(sums, term);
    }
    return sums;
#endif
}

// The scales of four groups, in the lanes that `block_sums` gives their blocks.
INLINE vfloat load_four_scales(enum block_type type, const char *const groups[4], int64_t at) {
#if defined(__AVX2__) && !defined(__AVX512BW__)
    if (type == Q4_0) { // 32 bytes hold both scales of a group, in the first lane of either half
        vint pairs[2];
        EACH_OF(i, 2)
            pairs[i] = MIX(lo_epi32, load_bytes(groups[2 * i] + at, 32),
                           load_bytes(groups[2 * i + 1] + at, 32));
        __m256i picks = _mm256_set_epi64x(0, 0x0f0e0b0a07060302, 0, 0x0d0c090805040100);
        __m256i picked = _mm256_shuffle_epi8((__m256i)MIX(lo_epi64, pairs[0], pairs[1]), picks);
        return widen_f16((vbytes)_mm256_permute4x64_epi64(picked, _MM_SHUFFLE(3, 1, 2, 0)));
    }
#endif
    vushorts halves = {0};
    EACH_OF(lane, LANES) {
        uint16_t half;
        memcpy(&half, groups[lane % 4] + at + lane / 4 * block_bytes(type), sizeof half);
        halves[lane] = half;
    }
    if (type == MXFP4) return halved_powers(widen_u16((vbytes)halves) & 255);
    return widen_f16((vbytes)halves);
}

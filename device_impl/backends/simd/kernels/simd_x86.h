// What AVX2 and AVX-512 share.

// Parsing all of clang's <immintrin.h> takes longer than building a kernel, so only the parts in
// use are included. They check for this macro.
#if defined(__clang__) && !defined(__IMMINTRIN_H)
#define __IMMINTRIN_H
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#ifdef __AVX512BW__
#include <avx512fintrin.h>
#include <avx512bwintrin.h>
#endif
#undef __IMMINTRIN_H
#else
#include <immintrin.h>
#endif

enum { CAN_STREAM = true };

INLINE void stream_piece(void *to, const void *from, int bytes) {
    long long word;
    switch (bytes) {
    case 8: return memcpy(&word, from, 8), _mm_stream_si64(to, word);
    case 16: return _mm_stream_si128(to, _mm_loadu_si128(from));
    case 32: return _mm256_stream_si256(to, _mm256_loadu_si256(from));
#ifdef __AVX512BW__
    case 64: return _mm512_stream_si512(to, _mm512_loadu_si512(from));
#endif
    default: memcpy(to, from, bytes);
    }
}

INLINE void end_stream(void) { _mm_sfence(); }

// Vectors of the widest size that the target has. C's operators work on them lane by lane, and a
// comparison gives all ones or zero in each lane. The rest is written once for each target:
//
//   load_part, store_part   move `bytes` bytes and touch no others; `most` is a constant limit to
//                           them: a whole vector, a half or a quarter. A load adds zeros.
//   stream_piece            an aligned copy of a constant size past the caches, until end_stream
//   widen_*, narrow_*       between the first LANES narrow elements and 32-bit lanes
//   at_least, at_most       bound a value, and let its NaN through
//   round_to_int            to nearest, with ties to even
//   even_lanes              of two vectors, one after the other
//   saturated_bytes         only on x86, whose packing instructions save a clamp
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline, unused))
// A loop of a constant length, unrolled so that arrays of vectors can stay in registers.
#define EACH_OF(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++)
#define RARELY(condition) __builtin_expect(condition, false)

#if defined(__AVX512BW__)
enum { VECTOR_BYTES = 64, VECTOR_REGISTERS = 32 };
#elif defined(__AVX2__)
enum { VECTOR_BYTES = 32, VECTOR_REGISTERS = 16 };
#elif __ARM_FEATURE_SVE_BITS
enum { VECTOR_BYTES = __ARM_FEATURE_SVE_BITS / 8, VECTOR_REGISTERS = 32 };
#elif __riscv_v_fixed_vlen
enum { VECTOR_BYTES = __riscv_v_fixed_vlen / 8, VECTOR_REGISTERS = 32 };
#else
enum { VECTOR_BYTES = 16, VECTOR_REGISTERS = 32 };
#endif
enum { LANES = VECTOR_BYTES / sizeof(float), CACHE_LINE = 64, PAGE = 4096 };

typedef float vfloat __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vint __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vuint __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vbytes __attribute__((vector_size(VECTOR_BYTES)));

#if defined(__AVX512BW__)
#include "simd_avx512.h"
#elif defined(__AVX2__)
#include "simd_avx2.h"
#elif __ARM_FEATURE_SVE_BITS
#include "simd_sve.h"
#elif __riscv_v_fixed_vlen
#include "simd_rvv.h"
#else
#include "simd_neon.h"
#endif

#ifndef __AVX2__
enum { CAN_STREAM = false }; // Arm cores notice a stream of stores by themselves
INLINE void stream_piece(void *to, const void *from, int bytes) { memcpy(to, from, bytes); }
INLINE void end_stream(void) {}
#endif

INLINE int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

INLINE vfloat splat(float x) { return x - (vfloat){0}; }
INLINE vint splat_int(int32_t x) { return x + (vint){0}; }
INLINE vfloat to_float(vint v) { return __builtin_convertvector(v, vfloat); }

INLINE vint select_int(vint mask, vint yes, vint no) { return (mask & yes) | (~mask & no); }
INLINE vfloat select_float(vint mask, vfloat yes, vfloat no) {
    return (vfloat)select_int(mask, (vint)yes, (vint)no);
}

INLINE vint lane_numbers(void) {
    vint numbers;
#pragma GCC unroll 64
    for (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
    return numbers;
}

// The first `count` lanes of a vector, and `rest` in the others.
INLINE vfloat first_lanes(vfloat v, int64_t count, float rest) {
    return select_float(lane_numbers() < (int32_t)count, v, splat(rest));
}

INLINE vfloat absolute(vfloat v) { return (vfloat)((vint)v & INT32_MAX); }

// A comparison gives all ones, which is a NaN.
INLINE vfloat maximum(vfloat x, vfloat y) { return (vfloat)((vint)at_least(x, y) | (y != y)); }
INLINE vfloat minimum(vfloat x, vfloat y) { return (vfloat)((vint)at_most(x, y) | (y != y)); }
INLINE vfloat clamp(vfloat v, vfloat least, vfloat greatest) {
    return at_most(at_least(v, least), greatest);
}

INLINE vbytes load_bytes(const void *from, int64_t bytes) {
    return load_part(from, bytes, VECTOR_BYTES);
}
INLINE void store_bytes(void *to, vbytes v, int64_t bytes) {
    store_part(to, v, bytes, VECTOR_BYTES);
}
INLINE vfloat load_floats(const float *from) { return (vfloat)load_bytes(from, VECTOR_BYTES); }
INLINE void store_floats(float *to, vfloat v) { store_bytes(to, (vbytes)v, VECTOR_BYTES); }

INLINE void copy_bytes(void *to, const void *from, int64_t bytes) {
#ifdef HAS_COPY_SHORT
    if (bytes < VECTOR_BYTES) return copy_short(to, from, bytes);
#else
    if (bytes < VECTOR_BYTES) return store_bytes(to, load_bytes(from, bytes), bytes);
#endif
    int64_t last = bytes - VECTOR_BYTES; // overlaps the vector before it
    for (int64_t i = 0; i < last; i += VECTOR_BYTES)
        store_bytes((char *)to + i, load_bytes((const char *)from + i, VECTOR_BYTES), VECTOR_BYTES);
    store_bytes((char *)to + last, load_bytes((const char *)from + last, VECTOR_BYTES),
                VECTOR_BYTES);
}

// Streaming spares reading each line before it is overwritten, but is slow for a line that also
// gets ordinary stores. So a row must be whole lines, or so long that its ends do not matter.
INLINE bool is_streamable(const void *to, int64_t bytes) {
    return CAN_STREAM && (bytes >= PAGE || ((uintptr_t)to | bytes) % CACHE_LINE == 0);
}

// To be streamed, it must be aligned.
INLINE void put_vector(void *to, vbytes v, bool stream) {
    if (stream) return stream_piece(to, &v, VECTOR_BYTES);
    store_bytes(to, v, VECTOR_BYTES);
}

INLINE void stream_bytes(char *to, const char *from, int64_t bytes) {
    int64_t i = min(-(uintptr_t)to % VECTOR_BYTES, bytes);
    if (RARELY(i > 0)) copy_bytes(to, from, i);
    for (; i + VECTOR_BYTES <= bytes; i += VECTOR_BYTES)
        stream_piece(to + i, from + i, VECTOR_BYTES);
    if (RARELY(i < bytes)) copy_bytes(to + i, from + i, bytes - i);
}

// A hint, which may name any address. It asks only for the second cache: on Intel, each line that
// is on its way into the first holds one of a few buffers.
INLINE void prefetch(const void *from, int64_t bytes) {
    for (int64_t i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch((const char *)from + i, 0, 2);
}

enum { NEAR_AHEAD = 512 }; // how far to prefetch in each of several streams that are read at once

// Prefetches what a pass through memory will come to, as it passes these bytes.
INLINE void read_ahead(const void *from, int64_t bytes) {
    prefetch((const char *)from + PAGE, bytes);
}

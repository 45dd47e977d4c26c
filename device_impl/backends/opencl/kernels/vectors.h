// Vectors of LANES values of the type ELEMENT, with loads and stores that stop at a row's end.
#pragma once
#include "indexing.h"

#if LANES == 1
#define VECTOR(name) name
#define LOAD(from) (*(from))
#define STORE(values, to) (*(to) = (values))
#else
#define VECTOR(name) JOIN(name, LANES)
#define LOAD(from) VECTOR(vload)(0, from)
#define STORE(values, to) VECTOR(vstore)(values, 0, to)
#endif

#define CONVERT(type, values) VECTOR(JOIN(convert_, type))(values)
#define AS(type, values) VECTOR(JOIN(as_, type))(values)

typedef ELEMENT element;
typedef VECTOR(ELEMENT) elements;
typedef VECTOR(float) floats;
typedef VECTOR(int) ints;
typedef VECTOR(uint) uints;

// A vector at the address of any element. PoCL moves this with one instruction, where its vloadN
// and vstoreN move 8-bit and 16-bit lanes one by one.
typedef struct __attribute__((packed, aligned(sizeof(element)))) {
    elements lanes;
} unaligned;

static elements load_whole(const global element *from) {
    return ((const global unaligned *)from)->lanes;
}

// Rare paths stay out of line, which keeps unrolled kernels small and quick to compile.
#define RARE __attribute__((noinline))

static RARE elements load_part(const global element *from, index_t count) {
    element lanes[LANES] = {0};
    for (int lane = 0; lane < count; lane++)
        lanes[lane] = from[lane];
    return LOAD(lanes);
}

static RARE void store_part(elements values, global element *to, index_t count) {
    element lanes[LANES];
    STORE(values, lanes);
    for (int lane = 0; lane < count; lane++)
        to[lane] = lanes[lane];
}

// A GPU moves 16 bytes at once only through a vector pointer, and that must be aligned. The host
// sets ALIGNED_LOADS and ALIGNED_STORES where every row is made of whole, aligned vectors.

// Loads the first `count` lanes, or all if there are fewer. The rest are 0.
static elements load(const global element *from, index_t count) {
#if ALIGNED_LOADS
    return AS(ELEMENT, *(const global uint4 *)from);
#else
    if (LANES == 1 || count >= LANES) return load_whole(from);
    return load_part(from, count);
#endif
}

// Loads if `loads`, and else gives `filler` in every lane.
static elements load_or_fill(const global element *from, bool loads, element filler,
                             index_t count) {
#if ALIGNED_LOADS
    // Choosing between words, not lanes, lets a GPU go on while the load is under way.
    return AS(ELEMENT, loads ? *(const global uint4 *)from : as_uint4((elements)filler));
#else
    return loads ? load(from, count) : (elements)filler;
#endif
}

// An operand steps along a row by 1, or by 0 if one value is broadcast.
static elements load_or_repeat(const global element *from, index_t step, index_t count) {
#if ALIGNED_LOADS
    return AS(ELEMENT, step ? *(const global uint4 *)from : as_uint4((elements)*from));
#else
    return step ? load(from, count) : (elements)*from;
#endif
}

// Stores the first `count` lanes, or all if there are fewer.
static void store(elements values, global element *to, index_t count) {
#if ALIGNED_STORES
    *(global uint4 *)to = as_uint4(values);
#else
    if (LANES == 1 || count >= LANES)
        ((global unaligned *)to)->lanes = values;
    else
        store_part(values, to, count);
#endif
}

constant int COUNTING[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#define LANE_NUMBERS LOAD(COUNTING)

// A mask of the first `count` lanes.
static ints lanes_below(index_t count) {
#if ALIGNED_LOADS
    return (ints)(count > 0 ? -1 : 0);
#else
    return LANE_NUMBERS < (int)clamp(count, (index_t)0, (index_t)LANES);
#endif
}

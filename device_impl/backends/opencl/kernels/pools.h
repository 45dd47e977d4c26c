// What the pooling kernels share: how cells become a total, and a total a result.
#pragma once
#include "reals.h"
#include "windows.h"

#define MAXIMUM 0
#define AVERAGE 1
#define L2 2

typedef struct {
    int kind;
    uint sign_bits; // flipping these makes signed codes unsigned, so that both share a build
    quantization src, dst;
} pooling;

// Without KIND, one build serves all kinds.
#ifdef KIND
#define KIND_OF(op) KIND
#else
#define KIND_OF(op) (op).kind
#endif

// Rows and columns, without `bottom` and `right` themselves.
typedef struct {
    index_t top, bottom, left, right;
} area;

typedef VECTOR(INDEX) coordinates;

// How many cells of each lane's window lie from `first` up to `end`, on one axis.
static floats overlap(coordinates start, index_t size, coordinates first, coordinates end) {
    return CONVERT(float, min(start + size, end) - max(start, first));
}

static elements flipped(elements cells, pooling op) {
#if !defined(LEAST)
    return cells;
#elif LANES == 16
    return AS(ELEMENT, as_uint4(cells) ^ op.sign_bits);
#else
    return cells ^ (element)op.sign_bits;
#endif
}

static elements stored(floats values, pooling op) { return flipped(from_real(values, op.dst), op); }

#if defined(KIND) && KIND == MAXIMUM && defined(LEAST)

// Dequantizing keeps the order, so only the largest code needs it.
#define OF_CODES
#if ON_GPU && LANES == 16
// A GPU compares only whole words. A code at the top of one decides, whatever lies below it.
typedef uints totals;
static totals term(elements cells, pooling op) {
    uint4 words = as_uint4(flipped(cells, op));
    return (totals)(words << 24, words << 16, words << 8, words);
}
static elements largest_code(totals total) {
    totals top = total & 0xFF000000;
    return AS(ELEMENT, top.s0123 >> 24 | top.s4567 >> 16 | top.s89ab >> 8 | top.scdef);
}
#else
typedef elements totals;
static totals term(elements cells, pooling op) { return flipped(cells, op); }
static elements largest_code(totals total) { return total; }
#endif
static totals neutral(pooling op) { return (totals)0; }
static totals combine(totals a, totals b, pooling op) { return max(a, b); }
static floats result(totals total, floats cells, pooling op) {
    return to_real(largest_code(total), op.src);
}

#else

// The scale waits for the result, so that codes are compared and summed exactly.
typedef floats totals;
static totals term(elements cells, pooling op) {
    floats values = to_real(flipped(cells, op), (quantization){1, 1, op.src.zero_point});
    return KIND_OF(op) == L2 ? values * values : values;
}
static totals neutral(pooling op) { return KIND_OF(op) == MAXIMUM ? -INFINITY : 0.0f; }
static totals combine(totals a, totals b, pooling op) {
    return KIND_OF(op) == MAXIMUM ? fmax(a, b) : a + b;
}
static floats result(totals total, floats cells, pooling op) {
    if (KIND_OF(op) != MAXIMUM) total /= cells;
    if (KIND_OF(op) == L2) total = sqrt(total);
#ifdef LEAST
    total *= op.src.scale;
#endif
    return total;
}

#endif

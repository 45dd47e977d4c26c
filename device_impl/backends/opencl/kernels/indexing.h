// From a work item's number to its coordinates. INDEX is int, or long for huge tensors.
#pragma once

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)

// A loop that is unrolled, so that the arrays which it indexes can stay in registers.
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

// Not a typedef, since the host would need a second build to learn what that stands for.
#define index_t INDEX
typedef JOIN(u, INDEX) uindex_t;

// An extent, with the constants that divide by it through a multiplication.
typedef struct {
    index_t extent;
    uindex_t multiplier, shift;
} axis;

static index_t divide(uindex_t number, axis by) {
    // PoCL's mul_hi is slow, so it is kept for products that do not fit a long.
    uindex_t high =
        sizeof(index_t) == 4 ? (ulong)number * by.multiplier >> 32 : mul_hi(number, by.multiplier);
    return (high + number) >> by.shift;
}

// Takes the innermost coordinate off a flat position, and leaves the position in the outer axes.
static index_t split_off(index_t *position, axis innermost) {
    index_t outer = divide(*position, innermost);
    index_t coordinate = *position - outer * innermost.extent;
    *position = outer;
    return coordinate;
}

// Whether 0 <= coordinate < extent.
static bool within(index_t coordinate, index_t extent) {
    return (uindex_t)coordinate < (uindex_t)extent;
}

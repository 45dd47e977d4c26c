// What the pooling kernels share: how cells become a total, and a total a result.
#pragma once
#include "reals.h"
#include "windows.h"

typedef struct {
    int is_l2; // an average of squares, and then a root; only with WITH_L2
    quantization src, dst;
} pooling;

// Rows and columns, without `bottom` and `right` themselves.
typedef struct {
    index_t top, bottom, left, right;
} area;

typedef VECTOR(INDEX) coordinates;

// How many cells of each lane's window lie from `first` up to `end`, on one axis.
static floats overlap(coordinates start, index_t size, coordinates first, coordinates end) {
    return CONVERT(float, min(start + size, end) - max(start, first));
}

#if defined(MAXIMUM) && defined(LEAST)

// Dequantizing keeps the order, so only the largest code needs it.
typedef ints totals;
#define NEUTRAL LEAST
static totals term(elements cells, pooling op) { return CONVERT(int, cells); }
static totals combine(totals a, totals b) { return max(a, b); }
static floats result(totals total, floats cells, pooling op) {
    return to_real(CONVERT(ELEMENT, total), op.src);
}

#elif defined(MAXIMUM)

typedef floats totals;
#define NEUTRAL (-INFINITY)
static totals term(elements cells, pooling op) { return to_real(cells, op.src); }
static totals combine(totals a, totals b) { return fmax(a, b); }
static floats result(totals total, floats cells, pooling op) { return total; }

#else

typedef floats totals;
#define NEUTRAL 0.0f
#ifdef WITH_L2
#define IS_L2(op) (op).is_l2
#else
#define IS_L2(op) false
#endif
static totals term(elements cells, pooling op) {
    floats values = to_real(cells, op.src);
    return IS_L2(op) ? values * values : values;
}
static totals combine(totals a, totals b) { return a + b; }
static floats result(totals total, floats cells, pooling op) {
    return IS_L2(op) ? sqrt(total / cells) : total / cells;
}

#endif

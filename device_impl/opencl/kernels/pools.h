// What the pooling kernels share: how cells become a total, and a total a result.
#pragma once
#include "reals.h"
#include "windows.h"

typedef struct {
    int takes_root; // L2 pooling is an average of squares, and then a root
    int excludes_padding;
    quantization src, dst;
} pooling;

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
static totals term(elements cells, pooling op) {
    floats values = to_real(cells, op.src);
    return op.takes_root ? values * values : values;
}
static totals combine(totals a, totals b) { return a + b; }
static floats result(totals total, floats cells, pooling op) {
    return op.takes_root ? sqrt(total / cells) : total / cells;
}

#endif

// How many of a window's cells count along one axis. Those beyond the padding never do.
static index_t counted(index_t start, index_t size, index_t extent, index_t pad_after, pooling op) {
    if (op.excludes_padding) return min(start + size, extent) - max(start, (index_t)0);
    return min(size, extent + pad_after - start);
}

// Walks a range of the elements of strided tensors, in runs along the innermost axis.
#pragma once
#include "simd.h"

enum { OPERANDS = 3 };

// Axes are listed from the innermost. Vector code needs its strides to be 1, or 0 to repeat a
// value.
struct axis {
    int64_t extent, strides[OPERANDS];
};

struct offsets {
    int64_t of[OPERANDS];
};

// Where each operand has the element with this flat index.
INLINE struct offsets locate(const struct axis *axis, int64_t flat) {
    struct offsets at = {{0}};
    for (; flat > 0; axis++) {
        int64_t outer = flat < axis->extent ? 0 : flat / axis->extent;
        int64_t index = flat - outer * axis->extent;
#pragma GCC unroll 3
        for (int i = 0; i < OPERANDS; i++) at.of[i] += index * axis->strides[i];
        flat = outer;
    }
    return at;
}

struct run {
    struct offsets at;
    int64_t count; // 0 once the range is done
    int64_t row, left;
};

INLINE struct run first_run(const struct axis *axes, int64_t begin, int64_t end) {
    if (begin == end) return (struct run){0};
    int64_t count = min(end - begin, axes->extent - begin % axes->extent);
    return (struct run){locate(axes, begin), count, begin / axes->extent, end - begin - count};
}

INLINE struct run next_run(const struct axis *axes, struct run run) {
    if (run.left == 0) return (struct run){0};
    int64_t count = min(run.left, axes->extent);
    return (struct run){locate(axes + 1, run.row + 1), count, run.row + 1, run.left - count};
}

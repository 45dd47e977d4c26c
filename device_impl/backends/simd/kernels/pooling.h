// What the pooling kernels share. Windows are pooled in floats, which hold every type exactly.
#pragma once
#include "activation.h"
#include "floats.h"
#include "quads.h"
#include "window.h"

enum kind { MAX, AVG, L2 };

struct job {
    struct tensor image, pooled;
    struct strides in, out;
    struct slide down, across;
    int64_t channels;
    struct activation activation;
    enum kind kind;
    enum type type;
    bool exclude_padding, stream;
};

// The cells of a window that lie inside the image.
struct cells {
    int64_t first, end;
};

INLINE struct cells cells_at(struct slide s, int64_t position) {
    int64_t origin = position * s.stride - s.before;
    return (struct cells){max(origin, 0), min(origin + s.kernel, s.size)};
}

// What a window adds to the divisor along one axis. Ceil mode's overhang never counts.
INLINE float counted(struct slide s, int64_t position, bool exclude_padding) {
    struct cells inside = cells_at(s, position);
    if (exclude_padding) return inside.end - inside.first;
    return min(s.kernel, s.before + s.size + s.after - position * s.stride);
}

INLINE float neutral(enum kind kind) { return kind == MAX ? -INFINITY : 0; }

INLINE vfloat joined(enum kind kind, vfloat total, vfloat term) {
    return kind == MAX ? maximum(total, term) : total + term;
}

INLINE vfloat finished(enum kind kind, vfloat total, vfloat reciprocal) {
    return kind == MAX ? total : kind == AVG ? total * reciprocal : square_root(total * reciprocal);
}

// What goes into a line: so many `cells`, `stride` apart, each of `length` neighbouring elements.
struct reach {
    int64_t from, length, cells, stride;
    int64_t lines, step,
        pitch;     // further lines lie `step` apart in the image, and `pitch` in floats
    int64_t ahead; // how many bytes further on to prefetch
};

// Pools cells into lines of floats, each followed by a neutral vector. With `continues`, what
// they hold counts too. For L2 the terms are squared.
void pool_into_lines(const struct job *job, struct reach r, float *lines, bool continues);

// Activates and stores results. Whole vectors of the line are read.
void store_line(const struct job *job, char *to, const float *line, int64_t length);

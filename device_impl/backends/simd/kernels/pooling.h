// What the pooling kernels share. Windows are pooled in floats, which hold every TYPE exactly.
#pragma once
#include "activation.h"
#include "tensor.h"
#include "window.h"

enum kind { MAX, AVG, L2 };
enum { AHEAD_BYTES = 4096 }; // how far to prefetch: the hardware stops at the end of a page

struct job {
    struct tensor image, pooled;
    struct strides in, out;
    struct slide down, across;
    int64_t channels;
    struct activation activation;
    enum kind kind;
    bool exclude_padding;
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

INLINE vfloat term_of(enum kind kind, vfloat value) { return kind == L2 ? value * value : value; }

INLINE vfloat finished(enum kind kind, vfloat total, vfloat reciprocal) {
    return kind == MAX ? total : kind == AVG ? total * reciprocal : square_root(total * reciprocal);
}

// Calls a function with the job's kind as a constant, so that each kind has loops of its own.
#define FOR_KIND(function, job, ...)                                                               \
    ((job).kind == MAX   ? function(MAX, job, __VA_ARGS__)                                         \
     : (job).kind == AVG ? function(AVG, job, __VA_ARGS__)                                         \
                         : function(L2, job, __VA_ARGS__))

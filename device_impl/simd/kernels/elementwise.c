// Elementwise ops on float and quantized tensors of one TYPE. A work item is an output element.
#include "activation.h"
#include "elementwise.h"
#include "runs.h"
#include "tensor.h"

struct job {
    struct tensor x, y, out;
    struct activation activation;
};

INLINE vfloat operand(struct tensor t, int64_t at, int64_t stride, int64_t i, int64_t count) {
    return stride ? load_real(TYPE, t, at + i, count) : splat(load_real(TYPE, t, at, 1)[0]);
}

INLINE void step(enum kind kind, struct job job, struct axis inner, struct offsets at, int64_t i,
                 int64_t count) {
    vfloat x = operand(job.x, at.of[X], inner.strides[X], i, count);
    vfloat y = operand(job.y, at.of[Y], inner.strides[Y], i, count);
    vfloat result = activated(job.activation, combined(kind, x, y));
    store_real(TYPE, job.out, at.of[OUT] + i, result, count);
}

INLINE void walk(enum kind kind, struct job job, const struct axis *axes, int64_t begin,
                 int64_t end) {
    struct axis inner = axes[0];
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run)) {
        int64_t i = 0;
        for (; i + LANES <= run.count; i += LANES) step(kind, job, inner, run.at, i, LANES);
        if (i < run.count) step(kind, job, inner, run.at, i, run.count - i);
    }
}

void elementwise(enum kind kind, const struct job *job, const struct axis *axes, int64_t begin,
                 int64_t end) {
    // The commonest kinds get loops of their own, which need not ask for the kind at each step.
    if (kind == ADD) return walk(ADD, *job, axes, begin, end);
    if (kind == MUL) return walk(MUL, *job, axes, begin, end);
    walk(kind, *job, axes, begin, end);
}

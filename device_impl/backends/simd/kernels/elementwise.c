// Elementwise ops on float and quantized tensors of one TYPE. A work item is an output element.
#include "activation.h"
#include "elementwise.h"
#include "runs.h"
#include "stream_buffer.h"
#include "tensor.h"

struct job {
    struct tensor x, y, out;
    struct activation activation;
    bool stream;
};

INLINE vfloat operand(struct tensor t, int64_t at, int64_t stride, int64_t i, int64_t count) {
    return stride ? load_real(TYPE, t, at + i, count) : splat(load_real(TYPE, t, at, 1)[0]);
}

INLINE vfloat result(enum kind kind, struct job job, struct axis inner, struct offsets at,
                     int64_t i, int64_t count) {
    vfloat x = operand(job.x, at.of[X], inner.strides[X], i, count);
    vfloat y = operand(job.y, at.of[Y], inner.strides[Y], i, count);
    return activated(job.activation, combined(kind, x, y));
}

INLINE void walk(enum kind kind, struct job job, const struct axis *axes, int64_t begin,
                 int64_t end) {
    const int size = size_of(TYPE);
    struct axis inner = axes[0];
    struct stream_buffer output;
    open_stream_buffer(&output, job.stream);
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run)) {
        for (int64_t done = 0; done < run.count; done += STREAM_BATCH / size) {
            int64_t count = min(STREAM_BATCH / size, run.count - done), i = 0;

            struct tensor out = job.out;
            out.data = reserve(&output, out.data + (run.at.of[OUT] + done) * size, count * size);
            for (; i + LANES <= count; i += LANES)
                store_real(TYPE, out, i, result(kind, job, inner, run.at, done + i, LANES), LANES);
            if (i < count)
                store_real(TYPE, out, i, result(kind, job, inner, run.at, done + i, count - i),
                           count - i);
        }
    }
    close_stream_buffer(&output);
}

void elementwise(enum kind kind, const struct job *job, const struct axis *axes, int64_t begin,
                 int64_t end) {
    // The commonest kinds get loops of their own, which need not ask for the kind at each step.
    if (kind == ADD) return walk(ADD, *job, axes, begin, end);
    if (kind == MUL) return walk(MUL, *job, axes, begin, end);
    walk(kind, *job, axes, begin, end);
}

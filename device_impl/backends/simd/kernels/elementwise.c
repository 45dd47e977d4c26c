// Elementwise ops on float and quantized tensors of one TYPE. A work item is an output element.
#include "activation.h"
#include "elementwise.h"
#include "quads.h"
#include "runs.h"

struct job {
    struct tensor x, y, out;
    struct activation activation;
    bool stream;
};

// One run of each tensor.
struct rows {
    struct tensor x, y, out;
};

INLINE struct rows rows_of(const struct job *job, struct run run) {
    return (struct rows){from_element(TYPE, job->x, run.at.of[X]),
                         from_element(TYPE, job->y, run.at.of[Y]),
                         from_element(TYPE, job->out, run.at.of[OUT])};
}

// With a stride of 0, the row's one element is repeated.
INLINE vfloat operand(struct tensor row, int64_t stride, int64_t i, int64_t count) {
    return stride ? load_real(TYPE, row, i, count) : splat(load_real(TYPE, row, 0, 1)[0]);
}

INLINE void any_step(enum kind kind, struct activation f, struct axis inner, struct rows rows,
                     struct step s) {
    for (int64_t i = s.at; i < s.at + s.count; i += LANES) {
        int64_t count = min(LANES, s.at + s.count - i);
        vfloat x = operand(rows.x, inner.strides[X], i, count),
               y = operand(rows.y, inner.strides[Y], i, count);
        store_real(TYPE, rows.out, i, activated(f, combined(kind, x, y)), count);
    }
}

INLINE struct quad read_quad(struct tensor row, struct step s) {
    read_quad_ahead(TYPE, row, s);
    return load_quad(TYPE, row, s);
}

// A whole step that calls nothing, so that all its values stay in registers. The stride of x is 1.
INLINE void common_step(enum kind kind, struct activation f, struct rows rows, bool y_repeats,
                        vfloat repeated, struct step s) {
    struct quad x = read_quad(rows.x, s), y = {{repeated, repeated, repeated, repeated}};
    if (!RARELY(y_repeats)) y = read_quad(rows.y, s);
#define COMBINE(kind)                                                                              \
    EACH_OF(i, 4) x.v[i] = combined(kind, x.v[i], y.v[i]);                                         \
    break
    switch (__builtin_expect(kind, ADD)) {
    case ADD: COMBINE(ADD);
    case SUB: COMBINE(SUB);
    case MUL: COMBINE(MUL);
    case DIV: COMBINE(DIV);
    case MIN: COMBINE(MIN);
    default: COMBINE(MAX);
    }
    if (f.name == CLAMP)
        EACH_OF(i, 4) x.v[i] = activated(f, x.v[i]);
    store_quad(TYPE, rows.out, s, x);
}

void elementwise(enum kind kind, const struct job *job, const struct axis *axes, int64_t begin,
                 int64_t end) {
    struct axis inner = axes[0];
    struct activation f = job->activation;
    bool common = kind <= MAX && f.name <= CLAMP && inner.strides[X];
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run)) {
        struct rows rows = rows_of(job, run);
        struct step s = first_output_step(TYPE, rows.out, run.count, job->stream);
        for (; s.count; s = next_step(s, run.count)) {
            if (!common || s.count < QUAD) {
                any_step(kind, f, inner, rows, s);
                continue;
            }
            vfloat repeated = inner.strides[Y] ? splat(0) : operand(rows.y, 0, 0, 1);
            WHOLE_STEPS(s, run.count, common_step, kind, f, rows, !inner.strides[Y], repeated);
        }
    }
    end_stream();
}

// The result in steps of its scale is x * x_factor + y * y_factor + offset, of the bare codes.
struct terms {
    float x_factor, y_factor, offset;
};

INLINE void sum_step(struct terms terms, struct rows rows, struct step s) {
    struct quad x = read_quad(unscaled(rows.x), s), y = read_quad(unscaled(rows.y), s);
    EACH_OF(i, 4) y.v[i] = multiply_add(y.v[i], splat(terms.y_factor), splat(terms.offset));
    EACH_OF(i, 4) x.v[i] = multiply_add(x.v[i], splat(terms.x_factor), y.v[i]);
    store_scaled(TYPE, rows.out, s, x);
}

// Sums and differences of 8-bit codes, which are so small that every instruction counts.
void sum_of_codes(struct terms terms, const struct job *job, const struct axis *axes, int64_t begin,
                  int64_t end) {
    if (size_of(TYPE) != 1) return;
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run)) {
        struct rows rows = rows_of(job, run);
        struct step first = first_output_step(TYPE, rows.out, run.count, job->stream);
        FOR_STEPS(first, run.count, sum_step, terms, rows);
    }
    end_stream();
}

// An activation of each element. A work item is one element.
#include "activation.h"
#include "floats.h"
#include "quads.h"
#include "runs.h"

enum operand { X, OUT };

struct job {
    struct tensor x, out;
    enum type type;
    struct activation function;
    bool stream;
};

// Swish is the commonest function whose arithmetic takes longer than its memory traffic.
INLINE struct quad activated_quad(struct activation f, struct quad t, bool is_whole) {
    struct quad q = t;
    if (f.name == SWISH && is_whole) {
        EACH_OF(i, 4) q.v[i] *= -f.a;
        exponentials(q.v, 4, NO_REST);
        EACH_OF(i, 4) q.v[i] = t.v[i] / (1 + q.v[i]);
    } else if (f.name <= CLAMP) {
        EACH_OF(i, 4) q.v[i] = activated(f, t.v[i]);
    } else {
        vfloat copy[4]; // so that q can stay in registers
        EACH_OF(i, 4) copy[i] = t.v[i];
        activate_rarely(f, copy, 4);
        EACH_OF(i, 4) q.v[i] = copy[i];
    }
    return q;
}

INLINE void activate_step(enum type type, struct activation f, struct tensor x, struct tensor out,
                          struct step s) {
    read_quad_ahead(type, x, s);
    store_quad(type, out, s, activated_quad(f, load_quad(type, x, s), s.count == QUAD));
}

INLINE void activate_run(enum type type, struct job job, struct run run) {
    struct tensor x = from_element(type, job.x, run.at.of[X]);
    struct tensor out = from_element(type, job.out, run.at.of[OUT]);
    struct step first = first_output_step(type, out, run.count, job.stream);
    FOR_STEPS(first, run.count, activate_step, type, job.function, x, out);
}

void activate(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run))
        WITH_FLOAT_TYPE(job.type, activate_run, job, run);
    end_stream();
}

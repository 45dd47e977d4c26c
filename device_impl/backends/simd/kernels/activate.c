// An activation of each element. A work item is one element.
#include "activation.h"
#include "floats.h"
#include "runs.h"

enum operand { X, OUT };

struct job {
    struct tensor x, out;
    enum type type;
    struct activation function;
};

INLINE void activate_run(enum type type, struct job job, struct run run) {
    for (int64_t i = 0; i < run.count; i += LANES) {
        int64_t count = min(LANES, run.count - i);
        vfloat x = load_real(type, job.x, run.at.of[X] + i, count);
        store_real(type, job.out, run.at.of[OUT] + i, activated(job.function, x), count);
    }
}

void activate(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run))
        WITH_FLOAT_TYPE(job.type, activate_run, job, run);
}

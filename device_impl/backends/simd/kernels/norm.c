// Layer norm and RMS norm. A work item takes one row in three passes: the mean, the mean square of
// the deviations from it, and the results.
#include "floats.h"
#include "runs.h"

enum operand { X, OUT };

struct job {
    struct tensor x, weight, bias, out;
    enum type type;
    int32_t given; // of weight and bias, only so many are read
    int32_t centres;
    float epsilon;
    int64_t length;
};

// The mean of the deviations from `centre`, or of their squares.
INLINE float moment(enum type type, struct job job, int64_t at, float centre, bool squares) {
    vfloat sums = {0}, other_sums = {0}; // two, so that an addition need not wait for the last
    for (int64_t i = 0; i < job.length; i += LANES) {
        int64_t count = min(LANES, job.length - i);
        vfloat term = load_real(type, job.x, at + i, count) - centre;
        if (count < LANES) term = first_lanes(term, count, 0);
        vfloat latest = squares ? multiply_add(term, term, sums) : sums + term;
        sums = other_sums;
        other_sums = latest;
    }
    return sum_of_lanes(sums + other_sums) / job.length;
}

INLINE void norm_row(enum type type, struct job job, struct offsets at) {
    float mean = job.centres ? moment(type, job, at.of[X], 0, false) : 0;
    vfloat scale = 1 / square_root(splat(moment(type, job, at.of[X], mean, true) + job.epsilon));
    for (int64_t i = 0; i < job.length; i += LANES) {
        int64_t count = min(LANES, job.length - i);
        vfloat result = (load_real(type, job.x, at.of[X] + i, count) - mean) * scale;
        if (job.given > 0) result *= load_real(type, job.weight, i, count);
        if (job.given > 1) result += load_real(type, job.bias, i, count);
        store_real(type, job.out, at.of[OUT] + i, result, count);
    }
}

void norm(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++)
        WITH_FLOAT_TYPE(job.type, norm_row, job, locate(axes, row));
}

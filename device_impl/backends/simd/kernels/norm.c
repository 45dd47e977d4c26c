// Layer norm and RMS norm. A work item takes one row in three passes: the mean, the mean square of
// the deviations from it, and the results.
#include "floats.h"
#include "quads.h"
#include "runs.h"

enum operand { X, OUT };

struct job {
    struct tensor x, weight, bias, out;
    enum type type;
    int32_t given; // of weight and bias, only so many are read
    int32_t centres;
    float epsilon;
    int64_t length;
    bool stream;
};

INLINE void add_terms(enum type type, struct tensor x, float centre, bool squares, vfloat sums[4],
                      struct step s) {
    struct quad terms = load_quad(type, x, s);
    EACH_OF(i, 4) terms.v[i] -= centre;
    terms = with_rest(terms, s, 0);
    EACH_OF(i, 4) sums[i] = multiply_add(terms.v[i], squares ? terms.v[i] : splat(1), sums[i]);
}

// The mean of the deviations from `centre`, or of their squares.
INLINE float moment(enum type type, struct tensor x, int64_t length, float centre, bool squares) {
    vfloat sums[4] = {0};
    FOR_STEPS(first_step(length), length, add_terms, type, x, centre, squares, sums);
    return sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3])) / length;
}

struct row {
    struct tensor x, out, next_x;
    float mean;
    vfloat scale;
};

INLINE void norm_step(enum type type, struct job job, struct row row, struct step s) {
    read_quad_ahead(type, row.next_x, s); // so that reads and writes overlap, as in a copy
    struct quad result = load_quad(type, row.x, s);
    EACH_OF(i, 4) result.v[i] = (result.v[i] - row.mean) * row.scale;
    if (job.given > 0) {
        struct quad weight = load_quad(type, job.weight, s);
        EACH_OF(i, 4) result.v[i] *= weight.v[i];
    }
    if (job.given > 1) {
        struct quad bias = load_quad(type, job.bias, s);
        EACH_OF(i, 4) result.v[i] += bias.v[i];
    }
    store_quad(type, row.out, s, result);
}

INLINE void norm_row(enum type type, struct job job, struct offsets at, struct offsets next) {
    struct row row = {from_element(type, job.x, at.of[X]), from_element(type, job.out, at.of[OUT]),
                      from_element(type, job.x, next.of[X])};
    if (job.centres) row.mean = moment(type, row.x, job.length, 0, false);
    row.scale =
        1 / square_root(splat(moment(type, row.x, job.length, row.mean, true) + job.epsilon));
    struct step first = first_output_step(type, row.out, job.length, job.stream);
    FOR_STEPS(first, job.length, norm_step, type, job, row);
}

void norm(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++)
        WITH_FLOAT_TYPE(job.type, norm_row, job, locate(axes, row),
                        locate(axes, min(row + 1, end - 1)));
    end_stream();
}

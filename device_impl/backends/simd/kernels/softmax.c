// Softmax along lines of `length` elements, for any type. A work item is one line.
#include "floats.h"
#include "functions.h"
#include "quads.h"
#include "runs.h"

enum operand { X, OUT };
enum { KEPT = 1 << 15 }; // a longer line has its exponentials computed twice

struct job {
    struct tensor x, out;
    enum type type;
    int64_t length, x_stride, out_stride;
    bool stream;
};

struct line {
    struct tensor x, out;
    int64_t length;
    float *kept; // the exponentials, or NULL
    struct quad largest;
    vfloat peak, sums, reciprocal;
};

// A NaN may be lost here, as it spoils the sum anyway.
INLINE void peak_step(enum type type, struct line *line, struct step s) {
    struct quad q = with_rest(load_quad(type, line->x, s), s, -INFINITY);
    EACH_OF(i, 4) line->largest.v[i] = at_least(line->largest.v[i], q.v[i]);
}

INLINE struct quad powers_of(enum type type, const struct line *line, struct step s) {
    struct quad q = load_quad(type, line->x, s);
    EACH_OF(i, 4) q.v[i] -= line->peak;
    exponentials_of_negative(q.v, 4);
    return q;
}

INLINE void sum_step(enum type type, struct line *line, struct step s) {
    read_quad_ahead(type, from_element(type, line->x, line->length), s); // the next line
    struct quad q = with_rest(powers_of(type, line, s), s, 0);
    line->sums += (q.v[0] + q.v[1]) + (q.v[2] + q.v[3]);
    if (line->kept)
        EACH_OF(i, 4) store_floats(line->kept + s.at + i * LANES, q.v[i]);
}

INLINE void result_step(enum type type, const struct line *line, struct step s) {
    struct quad q = line->kept ? load_quad(F32, (struct tensor){(char *)line->kept}, s)
                               : powers_of(type, line, s);
    EACH_OF(i, 4) q.v[i] *= line->reciprocal;
    store_quad(type, line->out, s, q);
}

// One line whose elements are neighbours in memory, spread over the lanes.
INLINE void along_line(enum type type, struct job job, struct offsets at, float *kept) {
    struct line line = {from_element(type, job.x, at.of[X]),
                        from_element(type, job.out, at.of[OUT]), job.length, kept};
    EACH_OF(i, 4) line.largest.v[i] = line.peak = splat(-INFINITY);
    FOR_STEPS(first_step(job.length), job.length, peak_step, type, &line);
    vfloat lanes = line.peak;
    EACH_OF(i, 4) lanes = at_least(lanes, line.largest.v[i]);
    EACH_OF(lane, LANES) line.peak = at_least(line.peak, splat(lanes[lane]));
    FOR_STEPS(first_step(job.length), job.length, sum_step, type, &line);
    line.reciprocal = splat(1 / sum_of_lanes(line.sums));
    struct step first = first_output_step(type, line.out, job.length, job.stream);
    FOR_STEPS(first, job.length, result_step, type, &line);
}

void softmax_along(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    _Alignas(VECTOR_BYTES) float room[KEPT];
    float *kept = job.length <= KEPT ? room : NULL;
    for (int64_t line = begin; line < end; line++) {
        if (job.type == F32)
            along_line(F32, job, locate(axes, line), kept);
        else
            along_line(job.type, job, locate(axes, line), kept);
    }
    end_stream();
}

// `count` lines that lie side by side, one in each lane.
INLINE void across_lines(struct job job, int64_t from, int64_t to, int64_t count) {
    vfloat peak = splat(-INFINITY), total = {0};
    for (int64_t i = 0; i < job.length; i++)
        peak = maximum(peak, load_real(job.type, job.x, from + i * job.x_stride, count));
    for (int64_t i = 0; i < job.length; i++)
        total += exponential(load_real(job.type, job.x, from + i * job.x_stride, count) - peak);
    for (int64_t i = 0; i < job.length; i++) {
        vfloat x = load_real(job.type, job.x, from + i * job.x_stride, count);
        store_real(job.type, job.out, to + i * job.out_stride, exponential(x - peak) / total,
                   count);
    }
}

void softmax_across(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run))
        for (int64_t i = 0; i < run.count; i += LANES)
            across_lines(job, run.at.of[X] + i, run.at.of[OUT] + i, min(LANES, run.count - i));
}

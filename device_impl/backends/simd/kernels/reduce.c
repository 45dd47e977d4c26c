// Sums, maxima and their places along one axis. A minimum is the maximum of the negated values.
// NaN counts as the largest value, and of equal values the first is taken. A work item is one line.
#include "floats.h"
#include "runs.h"
#include <math.h>

enum operand { X, OUT };

struct job {
    struct tensor x, out;
    enum type type;
    int32_t sums;
    int32_t index_bytes; // 0 where the results are values
    float sign, divisor;
    int64_t length, stride;
};

// In each lane the sum so far, or the largest value and its place.
struct partial {
    vfloat values;
    vint places;
};

INLINE float neutral(struct job job) { return job.sums ? 0 : -INFINITY; }

INLINE struct partial continued(struct job job, struct partial so_far, vfloat values, vint places) {
    if (job.sums) return (struct partial){so_far.values + values, so_far.places};
    vint better = ~(values <= so_far.values) & (so_far.values == so_far.values);
    return (struct partial){select_float(better, values, so_far.values),
                            select_int(better, places, so_far.places)};
}

INLINE void store_results(enum type type, struct job job, struct partial done, int64_t at,
                          int64_t count) {
    if (!job.index_bytes)
        return store_real(type, job.out, at, job.sign * done.values / job.divisor, count);
    if (job.index_bytes == 4) return store_integers(S32, job.out.data, at, done.places, count);
    for (int lane = 0; lane < count; lane++)
        ((int64_t *)job.out.data)[at + lane] = done.places[lane];
}

// The sum of all lanes or the best of them, in the first lane.
OUT_OF_LINE struct partial joined(bool sums, struct partial lanes) {
    if (sums) return (struct partial){splat(sum_of_lanes(lanes.values)), lanes.places};
    int best = 0;
    for (int lane = 1; lane < LANES; lane++) {
        float a = lanes.values[best], b = lanes.values[lane];
        bool tied = a == b || (a != a && b != b);
        if (tied ? lanes.places[lane] < lanes.places[best] : b != b || b > a) best = lane;
    }
    return (struct partial){splat(lanes.values[best]), splat_int(lanes.places[best])};
}

// One line whose elements are neighbours in memory, spread over the lanes.
INLINE void along_line(enum type type, struct job job, struct offsets at) {
    struct partial so_far = {splat(neutral(job)), {0}};
    vuint places = (vuint)lane_numbers();
    for (int64_t i = 0; i < job.length; i += LANES, places += (uint32_t)LANES) {
        int64_t count = min(LANES, job.length - i);
        vfloat values = job.sign * load_real(type, job.x, at.of[X] + i, count);
        if (count < LANES) values = first_lanes(values, count, neutral(job));
        so_far = continued(job, so_far, values, (vint)places);
    }
    store_results(type, job, joined(job.sums, so_far), at.of[OUT], 1);
}

void reduce_along(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; line++)
        WITH_FLOAT_TYPE(job.type, along_line, job, locate(axes, line));
}

// `count` lines that lie side by side, one in each lane.
INLINE void across_lines(enum type type, struct job job, int64_t from, int64_t to, int64_t count) {
    struct partial so_far = {splat(neutral(job)), {0}};
    for (int64_t i = 0; i < job.length; i++) {
        vfloat values = job.sign * load_real(type, job.x, from + i * job.stride, count);
        so_far = continued(job, so_far, values, splat_int(i));
    }
    store_results(type, job, so_far, to, count);
}

void reduce_across(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run))
        for (int64_t i = 0; i < run.count; i += LANES)
            WITH_FLOAT_TYPE(job.type, across_lines, job, run.at.of[X] + i, run.at.of[OUT] + i,
                            min(LANES, run.count - i));
}

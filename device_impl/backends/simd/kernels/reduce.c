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

INLINE struct partial continued(bool sums, struct partial so_far, vfloat values, vint places) {
    if (sums) return (struct partial){so_far.values + values, so_far.places};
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

// In each lane the sum of two partial results, or the better one.
INLINE struct partial joined(bool sums, struct partial a, struct partial b) {
    vint b_first = b.places < a.places;
    struct partial first = {select_float(b_first, b.values, a.values),
                            select_int(b_first, b.places, a.places)};
    return continued(sums, first, select_float(b_first, a.values, b.values),
                     select_int(b_first, a.places, b.places));
}

// The result of all lanes, in the first lane.
OUT_OF_LINE struct partial of_all_lanes(bool sums, struct partial lanes) {
    if (sums) return (struct partial){splat(sum_of_lanes(lanes.values)), lanes.places};
    struct partial best = lanes;
    for (int lane = 1; lane < LANES; lane++)
        best = joined(sums, best,
                      (struct partial){splat(lanes.values[lane]), splat_int(lanes.places[lane])});
    return best;
}

// The first 4 * `quarter` elements of a line. One core reads four places at once much faster than
// one, and the four results need not wait for each other.
INLINE struct partial along_quarters(enum type type, bool sums, struct job job, int64_t from,
                                     int64_t quarter) {
    struct partial parts[4];
    EACH_OF(part, 4) parts[part] = (struct partial){splat(neutral(job)), {0}};
    for (int64_t i = 0; i < quarter; i += LANES) {
        EACH_OF(part, 4) {
            int64_t at = from + part * quarter + i;
            prefetch(job.x.data + at * size_of(type) + NEAR_AHEAD, 1);
            parts[part] = continued(sums, parts[part], job.sign * load_real(type, job.x, at, LANES),
                                    splat_int(i));
        }
    }
    EACH_OF(part, 4) parts[part].places += (int32_t)(part * quarter) + lane_numbers();
    return joined(sums, joined(sums, parts[0], parts[1]), joined(sums, parts[2], parts[3]));
}

// One line whose elements are neighbours in memory, spread over the lanes.
INLINE void along_line(enum type type, struct job job, struct offsets at) {
    int64_t quarter = job.length / (4 * LANES) * LANES;
    struct partial so_far = job.sums ? along_quarters(type, true, job, at.of[X], quarter)
                                     : along_quarters(type, false, job, at.of[X], quarter);
    for (int64_t i = 4 * quarter; i < job.length; i += LANES) {
        int64_t count = min(LANES, job.length - i);
        vfloat values = first_lanes(job.sign * load_real(type, job.x, at.of[X] + i, count), count,
                                    neutral(job));
        so_far = continued(job.sums, so_far, values, (vint)((vuint)lane_numbers() + (uint32_t)i));
    }
    store_results(type, job, of_all_lanes(job.sums, so_far), at.of[OUT], 1);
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
        so_far = continued(job.sums, so_far, values, splat_int(i));
    }
    store_results(type, job, so_far, to, count);
}

void reduce_across(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run))
        for (int64_t i = 0; i < run.count; i += LANES)
            WITH_FLOAT_TYPE(job.type, across_lines, job, run.at.of[X] + i, run.at.of[OUT] + i,
                            min(LANES, run.count - i));
}

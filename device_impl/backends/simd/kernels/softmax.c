// Softmax along lines of `length` elements, for any type. A work item is one line.
#include "functions.h"
#include "runs.h"
#include "tensor.h"

enum operand { X, OUT };

struct job {
    struct tensor x, out;
    enum type type;
    int64_t length, x_stride, out_stride;
};

// One line whose elements are neighbours in memory, spread over the lanes.
INLINE void along_line(enum type type, struct job job, struct offsets at) {
    vfloat largest = splat(-INFINITY), sums = {0};
    for (int64_t i = 0; i < job.length; i += LANES) {
        int64_t count = min(LANES, job.length - i);
        largest = maximum(
            largest, first_lanes(load_real(type, job.x, at.of[X] + i, count), count, -INFINITY));
    }
    vfloat peak = largest, total = {0};
    for (int lane = 0; lane < LANES; lane++) peak = maximum(peak, splat(largest[lane]));
    for (int64_t i = 0; i < job.length; i += LANES) {
        int64_t count = min(LANES, job.length - i);
        sums +=
            first_lanes(exponential(load_real(type, job.x, at.of[X] + i, count) - peak), count, 0);
    }
    for (int lane = 0; lane < LANES; lane++) total += sums[lane];
    for (int64_t i = 0; i < job.length; i += LANES) {
        int64_t count = min(LANES, job.length - i);
        vfloat x = load_real(type, job.x, at.of[X] + i, count);
        store_real(type, job.out, at.of[OUT] + i, exponential(x - peak) / total, count);
    }
}

void softmax_along(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; line++) {
        if (job.type == F32)
            along_line(F32, job, locate(axes, line));
        else
            along_line(job.type, job, locate(axes, line));
    }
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

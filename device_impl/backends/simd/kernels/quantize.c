// Between floats and codes, per tensor or per channel. A work item is one element.
#include "runs.h"
#include "tensor.h"

enum operand { REALS, CODES, CHANNEL };

struct job {
    char *reals, *codes;
    enum type real_type, code_type;
    const char *scales, *zero_points; // F32 and S32, one for each channel
};

INLINE void convert(bool to_codes, struct job job, const struct axis *axes, int64_t begin,
                    int64_t end) {
    struct tensor reals = {job.reals};
    int64_t stride = axes->strides[CHANNEL];
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run)) {
        for (int64_t i = 0; i < run.count; i += LANES) {
            int64_t count = min(LANES, run.count - i);
            vfloat scale =
                (vfloat)integer_operand(S32, job.scales, run.at.of[CHANNEL], stride, i, count);
            vint zero_point =
                integer_operand(S32, job.zero_points, run.at.of[CHANNEL], stride, i, count);
            if (to_codes) {
                vfloat steps = load_real(job.real_type, reals, run.at.of[REALS] + i, count) / scale;
                store_integers(job.code_type, job.codes, run.at.of[CODES] + i,
                               codes_of(job.code_type, steps, zero_point), count);
            } else {
                vint codes = load_integers(job.code_type, job.codes, run.at.of[CODES] + i, count);
                store_real(job.real_type, reals, run.at.of[REALS] + i,
                           dequantized(codes, scale, zero_point), count);
            }
        }
    }
}

void quantize(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    convert(true, job, axes, begin, end);
}

void dequantize(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    convert(false, job, axes, begin, end);
}

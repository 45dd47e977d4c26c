// Between floats and codes, per tensor or per channel. A work item is one element.
#include "fp8.h"
#include "runs.h"
#include "tensor.h"

enum operand { REALS, CODES, CHANNEL };

// Where `real_type` is S32, the reals are the codes less their zero point.
struct job {
    char *reals, *codes;
    enum type real_type, code_type;
    struct fp8 fp8;
    const char *scales, *zero_points; // F32 and S32, one for each channel
};

INLINE vint codes_for(bool is_fp8, struct job job, vfloat steps, vint zero_point) {
    return is_fp8 ? encoded(job.fp8, steps) : codes_of(job.code_type, steps, zero_point);
}

INLINE void convert(bool to_codes, bool is_fp8, struct job job, const struct axis *axes,
                    int64_t begin, int64_t end) {
    struct tensor reals = {job.reals};
    enum type code_type = is_fp8 ? U8 : job.code_type;
    int64_t stride = axes->strides[CHANNEL];
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run)) {
        for (int64_t i = 0; i < run.count; i += LANES) {
            int64_t count = min(LANES, run.count - i);
            int64_t real_at = run.at.of[REALS] + i, code_at = run.at.of[CODES] + i;
            vfloat scale =
                (vfloat)integer_operand(S32, job.scales, run.at.of[CHANNEL], stride, i, count);
            vint zero_point =
                integer_operand(S32, job.zero_points, run.at.of[CHANNEL], stride, i, count);
            if (to_codes) {
                vfloat steps = load_real(job.real_type, reals, real_at, count) / scale;
                store_integers(code_type, job.codes, code_at,
                               codes_for(is_fp8, job, steps, zero_point), count);
                continue;
            }
            vint codes = load_integers(code_type, job.codes, code_at, count);
            if (job.real_type == S32) {
                store_integers(S32, job.reals, real_at, codes - zero_point, count);
                continue;
            }
            vfloat steps = is_fp8 ? decoded(job.fp8, codes) : to_float(codes - zero_point);
            store_real(job.real_type, reals, real_at, steps * scale, count);
        }
    }
}

void quantize(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    if (job.fp8.fraction_bits) return convert(true, true, job, axes, begin, end);
    convert(true, false, job, axes, begin, end);
}

void dequantize(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    if (job.fp8.fraction_bits) return convert(false, true, job, axes, begin, end);
    convert(false, false, job, axes, begin, end);
}

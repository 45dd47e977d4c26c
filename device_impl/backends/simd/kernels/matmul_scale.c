// Turns the sums of a product of quantized matrices into its output. A work item is one row.
#include "activation.h"
#include "fp8.h"
#include "runs.h"
#include "tensor.h"

enum operand { SUMS, OUT, ROW };

struct job {
    struct tensor sums, bias, out; // the bias may have no data
    enum type sum_type, bias_type, out_type;
    struct fp8 fp8;
    const char *row_scales, *column_scales; // F32; an S32 output has no use for them
    int64_t column_step, columns;
    struct activation activation;
};

INLINE void store_sums(const struct job *job, struct offsets row, int64_t j, int64_t count) {
    vint sums = load_integers(S32, job->sums.data, row.of[SUMS] + j, count);
    if (job->sum_type == F32) sums = round_to_int((vfloat)sums);
    if (job->bias.data)
        sums = (vint)((vuint)sums + (vuint)load_integers(S32, job->bias.data, j, count));
    store_integers(S32, job->out.data, row.of[OUT] + j, sums, count);
}

INLINE void store_reals(const struct job *job, struct offsets row, int64_t j, int64_t count) {
    vfloat total = load_real(job->sum_type, job->sums, row.of[SUMS] + j, count);
    total *= (vfloat)integer_operand(S32, job->row_scales, row.of[ROW], 0, 0, 1);
    total *= (vfloat)integer_operand(S32, job->column_scales, 0, job->column_step, j, count);
    if (job->bias.data) total += load_real(job->bias_type, job->bias, j, count);
    total = activated(job->activation, total);
    if (!job->fp8.fraction_bits)
        return store_real(job->out_type, job->out, row.of[OUT] + j, total, count);
    vint codes = encoded(job->fp8, total / job->out.scale);
    store_integers(U8, job->out.data, row.of[OUT] + j, codes, count);
}

void scale(const struct job *job, const struct axis *row_axes, int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; item++) {
        struct offsets row = locate(row_axes, item);
        for (int64_t j = 0; j < job->columns; j += LANES) {
            int64_t count = min(LANES, job->columns - j);
            if (job->out_type == S32)
                store_sums(job, row, j, count);
            else
                store_reals(job, row, j, count);
        }
    }
}

// Layer norm and RMS norm. A work group takes one row in three passes: the mean, the mean square of
// the deviations from it, and the results.
#include "rows.h"
#include "lines.h"

typedef float part;
static part joined(part a, part b, int how) { return a + b; }
#include "group.h"

static float group_sum(floats values, local float *parts) {
    float lanes[LANES];
    STORE(values, lanes);
    return of_group(lanes, parts, 0);
}

// Of weight and bias, only the first `given` are read.
kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
norm(const global element *src, const global element *weight, const global element *bias,
     global element *dst, int given, int centres, float epsilon, index_t length, rows layout) {
    local float sums[GROUP_PARTS], sums_of_squares[GROUP_PARTS];
    const quantization none = {0};
    offsets row = row_start(layout, get_group_id(0));
    src += row.first;
    dst += row.dst;

    floats x[BATCH], total = 0.0f, squares = 0.0f;
    float mean = 0.0f;
    if (centres) {
        FOR_EACH_BATCH(start, length) {
            load_batch(x, src, start, length, none, 0.0f);
            UNROLLED(i, BATCH) total += x[i];
        }
        mean = group_sum(total, sums) / length;
    }
    FOR_EACH_BATCH(start, length) {
        if (!centres || is_long(length)) load_batch(x, src, start, length, none, 0.0f);
        UNROLLED(i, BATCH) {
            floats deviation = lanes_below(length - start - i * GAP) ? x[i] - mean : 0.0f;
            squares += deviation * deviation;
        }
    }
    float scale = rsqrt(group_sum(squares, sums_of_squares) / length + epsilon);
    FOR_EACH_BATCH(start, length) {
        if (is_long(length)) load_batch(x, src, start, length, none, 0.0f);
        UNROLLED(i, BATCH) {
            index_t at = start + i * GAP, count = length - at;
            if (count <= 0) continue;
            floats result = (x[i] - mean) * scale;
            if (given > 0) result *= to_real(load(weight + at, count), none);
            if (given > 1) result += to_real(load(bias + at, count), none);
            store(from_real(result, none), dst + at, count);
        }
    }
}

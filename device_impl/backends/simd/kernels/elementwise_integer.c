// Elementwise ops on plain integers of one TYPE. A work item is an output element.
#include "elementwise.h"
#include "runs.h"
#include "tensor.h"

struct job {
    char *x, *y, *out;
    enum kind kind;
    bool saturate, floor;
};

// U32 is the one type whose values a signed lane cannot hold.
#define CONVERTED(v, to)                                                                           \
    (TYPE == U32 ? __builtin_convertvector((vuint)(v), to) : __builtin_convertvector(v, to))
INLINE vint less(vint x, vint y) { return TYPE == U32 ? (vuint)x < (vuint)y : x < y; }

// A double holds the quotient of 32-bit integers closely enough to truncate it.
INLINE vint divided(vint x, vint y, bool floor) {
    vdouble real = CONVERTED(x, vdouble) / CONVERTED(y, vdouble);
    if (TYPE == U32) return (vint) __builtin_convertvector(real, vuint);
    vint quotient = __builtin_convertvector(real, vint);
    vint rounded_up = ((x ^ y) < 0) & ((vint)((vuint)quotient * (vuint)y) != x);
    return floor ? quotient - (rounded_up & 1) : quotient;
}

// The result's low 32 bits.
INLINE vint wrapped(struct job job, vint x, vint y) {
    vuint a = (vuint)x, b = (vuint)y;
    switch (job.kind) {
    case ADD: return (vint)(a + b);
    case SUB: return (vint)(a - b);
    case MUL: return (vint)(a * b);
    case DIV: return divided(x, y, job.floor);
    case MIN: return select_int(less(x, y), x, y);
    case MAX: return select_int(less(y, x), x, y);
    case SQUARED_DIFF: return (vint)((a - b) * (a - b));
    case PRELU: return select_int(less(splat_int(0), x), x, (vint)(a * b));
    case AND: return (x != 0) & (y != 0) & 1;
    default: return ((x | y) != 0) & 1;
    }
}

// A result that wrapped is 2^32 or more from the true one, which a float estimate is enough to see.
INLINE vint saturated(vint low_bits, vfloat estimate) {
    vint least = splat_int(least_of(TYPE)), greatest = splat_int(greatest_of(TYPE));
    vfloat lost = estimate - CONVERTED(low_bits, vfloat);
    vint kept = absolute(lost) < 0x1p31f;
    vint below = select_int(kept, less(low_bits, least), lost < 0);
    return select_int(below, least,
                      select_int(~kept | less(greatest, low_bits), greatest, low_bits));
}

INLINE void walk(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    struct axis inner = axes[0];
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run)) {
        for (int64_t i = 0; i < run.count; i += LANES) {
            int64_t count = min(LANES, run.count - i);
            vint x = integer_operand(TYPE, job.x, run.at.of[X], inner.strides[X], i, count);
            vint y = integer_operand(TYPE, job.y, run.at.of[Y], inner.strides[Y], i, count);
            vint result = wrapped(job, x, y);
            if (job.saturate)
                result = saturated(result,
                                   combined(job.kind, CONVERTED(x, vfloat), CONVERTED(y, vfloat)));
            store_integers(TYPE, job.out, run.at.of[OUT] + i, result, count);
        }
    }
}

void elementwise_integer(struct job job, const struct axis *axes, int64_t begin, int64_t end) {
    // The commonest kind gets a loop of its own. Integers have no power, so it is left unbuilt.
    if (job.kind == ADD)
        return walk((struct job){job.x, job.y, job.out, ADD, job.saturate}, axes, begin, end);
    if (job.kind != POWER) walk(job, axes, begin, end);
}

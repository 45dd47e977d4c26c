// A binary op on two tensors, with broadcasting.
#include "walk.h"
#include "activation.h"
#include "reals.h"

enum { ADD, SUB, MUL, DIV, MIN, MAX, SQUARED_DIFF, POWER, PRELU, AND, OR };

typedef struct {
    int kind, saturates, floors;
    activation fused;
    quantization x, y, dst;
} operation;

#ifdef UNSIGNED // plain integers, and the unsigned type of their size

// Signed overflow is undefined, so whatever may wrap is computed without a sign.
typedef VECTOR(UNSIGNED) naturals;
#define NATURAL(values) AS(UNSIGNED, values)
#define WRAPPED(values) AS(ELEMENT, values)

static elements product(elements x, elements y, operation op) {
    return op.saturates ? mad_sat(x, y, (elements)0) : WRAPPED(NATURAL(x) * NATURAL(y));
}

static elements squared(naturals distance, operation op) {
    if (!op.saturates) return WRAPPED(distance * distance);
    return WRAPPED(min(mad_sat(distance, distance, (naturals)0), (naturals)GREATEST));
}

static elements quotient(elements x, elements y, operation op) {
    const elements zero = 0, one = 1;
    // These two have no result, and trap on some devices.
    y = y == zero || (x == (elements)LEAST && y == ~zero) ? one : y;
    elements truncated = x / y;
    if (!op.floors) return truncated;
    return truncated * y != x && (x ^ y) < zero ? truncated - one : truncated;
}

static elements apply(elements x, elements y, operation op) {
    const elements zero = 0, one = 1;
    switch (op.kind) {
    case ADD:
        return op.saturates ? add_sat(x, y) : WRAPPED(NATURAL(x) + NATURAL(y));
    case SUB:
        return op.saturates ? sub_sat(x, y) : WRAPPED(NATURAL(x) - NATURAL(y));
    case MUL:
        return product(x, y, op);
    case DIV:
        return quotient(x, y, op);
    case MIN:
        return min(x, y);
    case MAX:
        return max(x, y);
    case SQUARED_DIFF:
        return squared(NATURAL(max(x, y)) - NATURAL(min(x, y)), op);
    case PRELU:
        return x > zero ? x : product(x, y, op);
    case AND:
        return x != zero && y != zero ? one : zero;
    default:
        return x != zero || y != zero ? one : zero;
    }
}

#else

static floats combine(floats x, floats y, int kind) {
    switch (kind) {
    case ADD:
        return x + y;
    case SUB:
        return x - y;
    case MUL:
        return x * y;
    case DIV:
        return x / y;
    case MIN:
        return fmin(x, y);
    case MAX:
        return fmax(x, y);
    case SQUARED_DIFF:
        return (x - y) * (x - y);
    case POWER:
        return pow(x, y);
    default:
        return x > 0.0f ? x : x * y;
    }
}

static elements apply(elements x, elements y, operation op) {
    floats result = combine(to_real(x, op.x), to_real(y, op.y), op.kind);
    return from_real(activate(result, op.fused), op.dst);
}

#endif

kernel void elementwise(const global element *x, const global element *y, global element *dst,
                        operation op, walk tensors) {
    FOR_EACH_VECTOR(start, tensors) {
        elements first[BATCH], second[BATCH];
        UNROLLED(i, BATCH) {
            place at = in_batch(start, i, tensors);
            first[i] = load_or_repeat(x + at.first, tensors.steps.first, at.count);
            second[i] = load_or_repeat(y + at.second, tensors.steps.second, at.count);
        }
        UNROLLED(i, BATCH) {
            place at = in_batch(start, i, tensors);
            store(apply(first[i], second[i], op), dst + at.dst, at.count);
        }
    }
}

// The elementwise kinds, on real values.
#pragma once
#include "functions.h"

enum kind { ADD, SUB, MUL, DIV, MIN, MAX, SQUARED_DIFF, POWER, PRELU, AND, OR };
enum operand { X, Y, OUT };

INLINE vfloat combined(enum kind kind, vfloat x, vfloat y) {
    switch (kind) {
    case ADD: return x + y;
    case SUB: return x - y;
    case MUL: return x * y;
    case DIV: return x / y;
    case MIN: return minimum(x, y);
    case MAX: return maximum(x, y);
    case SQUARED_DIFF: return (x - y) * (x - y);
    case POWER: return power(x, y);
    default: return select_float(x > 0, x, x * y);
    }
}

// Fused activations. They are chosen at run time, so that one build serves all.
#pragma once
#include "vectors.h"

enum {
    IDENTITY,
    LINEAR,
    RELU,
    BOUNDED_RELU,
    LU_BOUNDED_RELU,
    LEAKY_RELU,
    ABS,
    SQUARE,
    SQRT,
    LOGISTIC,
    TANH,
    SOFT_RELU,
    ELU,
    HARD_SWISH,
    GELU,
    SWISH,
};

typedef struct {
    int function;
    float a, b;
} activation;

static floats activate(floats t, activation f) {
    switch (f.function) {
    case LINEAR:
        return f.a * t + f.b;
    case RELU:
        return fmax(t, 0.0f);
    case BOUNDED_RELU:
        return clamp(t, 0.0f, f.a);
    case LU_BOUNDED_RELU:
        return clamp(t, f.b, f.a);
    case LEAKY_RELU:
        return t > 0.0f ? t : f.a * t;
    case ABS:
        return fabs(t);
    case SQUARE:
        return t * t;
    case HARD_SWISH:
        return t * clamp(t + 3.0f, 0.0f, 6.0f) * (1.0f / 6.0f);
    case SQRT:
        return sqrt(t);
    case LOGISTIC:
        return 1.0f / (1.0f + exp(-t));
    case TANH:
        return f.a * tanh(f.b * t);
    case SOFT_RELU:
        return log(1.0f + exp(t));
    case ELU:
        return t >= 0.0f ? t : f.a * (exp(t) - 1.0f);
    case GELU:
        return 0.5f * t * (1.0f + erf(t * M_SQRT1_2_F));
    case SWISH:
        return t / (1.0f + exp(-f.a * t));
    default:
        return t;
    }
}

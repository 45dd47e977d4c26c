// Fused activations. They let NaN through.
#pragma once
#include "functions.h"

enum activation_name {
    IDENTITY,
    CLAMP, // ReLU and its bounded forms: from b up to a
    LINEAR,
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

struct activation {
    enum activation_name name;
    float a, b;
};

OUT_OF_LINE vfloat rarely_activated(enum activation_name name, float a, float b, vfloat t) {
    switch (name) {
    case LINEAR: return a * t + b;
    case LEAKY_RELU: return select_float(t > 0, t, a * t);
    case ABS: return absolute(t);
    case SQUARE: return t * t;
    case SQRT: return square_root(t);
    case LOGISTIC: return 1 / (1 + exponential(-t));
    case TANH: return a * hyperbolic_tangent(b * t);
    case SOFT_RELU: return logarithm(1 + exponential(t));
    case ELU: return select_float(t >= 0, t, a * (exponential(t) - 1));
    case HARD_SWISH: return t * clamp(t + 3, splat(0), splat(6)) / 6;
    case GELU: return 0.5f * t * (1 + error_function(t / 1.41421356f));
    default: return t / (1 + exponential(-a * t));
    }
}

INLINE vfloat activated(struct activation f, vfloat t) {
    if (f.name == IDENTITY) return t;
    if (__builtin_expect(f.name == CLAMP, true)) return clamp(t, splat(f.b), splat(f.a));
    return rarely_activated(f.name, f.a, f.b, t);
}

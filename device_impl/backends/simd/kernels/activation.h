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

// The function is chosen once for all the vectors.
OUT_OF_LINE void activate_rarely(struct activation f, vfloat *vectors, int count) {
#define EACH_BECOMES(result)                                                                       \
    for (int i = 0; i < count; i++) {                                                              \
        vfloat t = vectors[i];                                                                     \
        vectors[i] = result;                                                                       \
    }                                                                                              \
    break
    switch (f.name) {
    case LINEAR: EACH_BECOMES(f.a * t + f.b);
    case LEAKY_RELU: EACH_BECOMES(select_float(t > 0, t, f.a * t));
    case ABS: EACH_BECOMES(absolute(t));
    case SQUARE: EACH_BECOMES(t * t);
    case SQRT: EACH_BECOMES(square_root(t));
    case LOGISTIC: EACH_BECOMES(1 / (1 + exponential(-t)));
    case TANH: EACH_BECOMES(f.a * hyperbolic_tangent(f.b * t));
    case SOFT_RELU: EACH_BECOMES(logarithm(1 + exponential(t)));
    case ELU: EACH_BECOMES(select_float(t >= 0, t, f.a * (exponential(t) - 1)));
    case HARD_SWISH: EACH_BECOMES(t * clamp(t + 3, splat(0), splat(6)) / 6);
    case GELU: EACH_BECOMES(0.5f * t * (1 + error_function(t / 1.41421356f)));
    default: EACH_BECOMES(t / (1 + exponential(-f.a * t)));
    }
}

INLINE vfloat activated(struct activation f, vfloat t) {
    if (f.name == IDENTITY) return t;
    if (!RARELY(f.name != CLAMP)) return clamp(t, splat(f.b), splat(f.a));
    vfloat copy = t; // so that t can stay in a register
    activate_rarely(f, &copy, 1);
    return copy;
}

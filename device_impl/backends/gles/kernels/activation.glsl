// Fused activations. The choice is a uniform, so that one build serves them all.

#include "functions.glsl"

uniform int activation;
uniform float activation_a;
uniform float activation_b;

float activated(float t) {
    float a = activation_a, b = activation_b;
    if (activation == IDENTITY) return t;
    if (activation == LINEAR) return a * t + b;
    if (activation == RELU) return max(t, 0.0);
    if (activation == BOUNDED_RELU) return clamp(t, 0.0, a);
    if (activation == LU_BOUNDED_RELU) return clamp(t, b, a);
    if (activation == LEAKY_RELU) return t > 0.0 ? t : a * t;
    if (activation == ABS) return abs(t);
    if (activation == SQUARE) return t * t;
    if (activation == SQRT) return sqrt(t);
    if (activation == LOGISTIC) return 1.0 / (1.0 + exp(-t));
    if (activation == TANH) return a * stable_tanh(b * t);
    if (activation == SOFT_RELU) return max(t, 0.0) + log(1.0 + exp(-abs(t)));
    if (activation == ELU) return t >= 0.0 ? t : a * c_expm1(t);
    if (activation == HARD_SWISH) return t * (clamp(t + 3.0, 0.0, 6.0) * (1.0 / 6.0));
    if (activation == GELU) return 0.5 * t * (1.0 + erf(t * inversesqrt(2.0)));
    return t / (1.0 + exp(-a * t)); // SWISH
}

#version 310 es
// dst = activation(x KIND y). An input has stride 0 on the axes along which it is broadcast.
// dst may be x or y itself, since an invocation reads only the elements that it then writes.

#include "tensors.glsl"
#include "activation.glsl"

layout(std430, binding = 1) readonly buffer X { uint x_words[]; };
layout(std430, binding = 2) readonly buffer Y { uint y_words[]; };
uniform int x_strides[RANK];
uniform int y_strides[RANK];

float combined(float x, float y) {
#if defined(ADD)
    return x + y;
#elif defined(SUB)
    return x - y;
#elif defined(MUL)
    return x * y;
#elif defined(DIV)
    return x / y;
#elif defined(MIN)
    return min(x, y);
#elif defined(MAX)
    return max(x, y);
#elif defined(SQUARED_DIFF)
    return (x - y) * (x - y);
#elif defined(POWER)
    return c_pow(x, y);
#elif defined(PRELU)
    return x > 0.0 ? x : x * y;
#endif
}

uint element(int at[RANK]) {
    float x = LOAD(x_words, address_of(at, x_strides));
    float y = LOAD(y_words, address_of(at, y_strides));
    return to_bits(activated(combined(x, y)));
}

#include "each_element.glsl"

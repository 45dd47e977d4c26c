#version 310 es
layout(local_size_x = 64) in;
layout(std430, binding = 0) readonly buffer X { float x[]; };
layout(std430, binding = 1) readonly buffer Slope { float slope[]; };
layout(std430, binding = 2) writeonly buffer Y { float y[]; };
uniform uint count;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < count) y[i] = x[i] > 0.0 ? x[i] : x[i] * slope[i];
}

#version 310 es
layout(local_size_x = 128) in;
layout(std430, binding = 0) readonly buffer Source { uvec4 src[]; };
layout(std430, binding = 1) writeonly buffer Destination { uvec4 dst[]; };

void main() {
    uint width = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
    uint i = gl_GlobalInvocationID.y * width + gl_GlobalInvocationID.x;
    dst[i] = src[i];
}

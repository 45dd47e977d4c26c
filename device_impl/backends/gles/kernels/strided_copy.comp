#version 310 es
// Copies between two tensors of any strides. An invocation moves one element.

#include "tensors.glsl"

layout(std430, binding = 1) readonly buffer Src { uint src[]; };
uniform int src_strides[RANK];
uniform int src_start;

void main() {
    int at[RANK];
    if (find_run(invocation_number(), 1, at) == 0) return;
    int address = src_start + address_of(at, src_strides);
    store(dst_address(at), LOAD_BITS(src, address));
}

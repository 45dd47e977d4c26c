#version 310 es
// Copies one input to its slice of the output, which dst_shape and dst_start describe.

#include "tensors.glsl"

layout(std430, binding = 1) readonly buffer Src { uint src[]; };
uniform int src_strides[RANK];

uint element(int at[RANK]) { return LOAD_BITS(src, address_of(at, src_strides)); }

#include "each_element.glsl"

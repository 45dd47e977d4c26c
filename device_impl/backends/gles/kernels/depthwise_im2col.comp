#version 310 es
// dst is (batch, plane, position, tap). Each channel fills depth_multiplier planes.

#include "tensors.glsl"
#include "patches.glsl"

uniform int depth_multiplier;

uint element(int at[RANK]) {
    int tap = at[3];
    if (tap == window[0] * window[1]) return to_bits(1.0); // the bias column
    return tap_bits(at[0], at[1] / depth_multiplier, at[2], tap);
}

#include "each_element.glsl"

#version 310 es
// dst is (batch, group, position, column).

#include "tensors.glsl"
#include "patches.glsl"

uniform int group_channels;
uniform bool channels_last;

uint element(int at[RANK]) {
    int column = at[3];
    int taps = window[0] * window[1];
    if (column == group_channels * taps) return to_bits(1.0); // the bias column

    int channel = channels_last ? column % group_channels : column / taps;
    int tap = channels_last ? column / group_channels : column % taps;
    return tap_bits(at[0], at[1] * group_channels + channel, at[2], tap);
}

#include "each_element.glsl"

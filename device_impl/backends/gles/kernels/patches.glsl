// Reads the taps of a window that slides over an image. Every ivec2 is (vertical, horizontal).

layout(std430, binding = 1) readonly buffer Src { uint src[]; };
uniform ivec4 src_strides; // of batch, channel, row and column, whatever the layout
uniform ivec2 image_size;
uniform ivec2 window;
uniform ivec2 stride;
uniform ivec2 pad_before;
uniform ivec2 dilation;
uniform int positions_across;

ivec2 row_and_column(int number, int width) { return ivec2(number / width, number % width); }

// The bits under one tap of the window at one position; both are counted in row order.
uint tap_bits(int batch, int channel, int position, int tap) {
    ivec2 corner = row_and_column(position, positions_across) * stride - pad_before;
    ivec2 cell = corner + row_and_column(tap, window[1]) * dilation;
    if (any(lessThan(cell, ivec2(0))) || any(greaterThanEqual(cell, image_size))) return 0u;
    ivec4 steps = ivec4(batch, channel, cell) * src_strides;
    return LOAD_BITS(src, steps[0] + steps[1] + steps[2] + steps[3]);
}

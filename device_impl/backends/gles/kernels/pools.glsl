// What all variants of pooling.comp share: where a window lies, and how its cells combine.

layout(std430, binding = 1) readonly buffer Src { uint src[]; };
uniform ivec4 src_shape;   // batch, channels, height and width, whatever the layout
uniform ivec4 src_strides; // likewise
uniform bool channels_last;
uniform ivec2 window_size;
uniform ivec2 stride;
uniform ivec2 pad_before;
uniform ivec2 pad_after;
uniform bool exclude_padding;

#ifdef INDICES
layout(std430, binding = 2) writeonly buffer Indices { uint indices[]; };
uniform int indices_strides[RANK];
#endif

struct Window {
    int channel;
    int plane;          // the address of the image's first cell
    ivec2 corner;       // may lie in the padding
    ivec2 real_corner;  // the part that lies in the image
    ivec2 real_size;
    ivec2 counted_size; // the part that an average divides by
};

Window window_at(int position[RANK]) {
    ivec4 at = ivec4(position[0], position[1], position[2], position[3]);
    if (channels_last) at = at.xwyz;

    Window w;
    w.channel = at[1];
    w.plane = at[0] * src_strides[0] + at[1] * src_strides[1];
    w.corner = at.zw * stride - pad_before;
    ivec2 end = min(w.corner + window_size, src_shape.zw + pad_after); // less any ceil overhang
    w.real_corner = max(w.corner, 0);
    w.real_size = min(end, src_shape.zw) - w.real_corner;
    w.counted_size = exclude_padding ? w.real_size : end - w.corner;
    return w;
}

// Some cells combined. Pools can be merged in any order.
struct Pool {
    float value; // their maximum, sum or sum of squares
    int cell;    // the first in row order that holds the maximum
};

const int NO_CELL = 0x7fffffff;

#ifdef MAX

#define EMPTY Pool(-INFINITY, NO_CELL)

Pool merged(Pool a, Pool b) {
    if (b.value > a.value || (b.value == a.value && b.cell < a.cell)) return b;
    return a;
}

#else

#define EMPTY Pool(0.0, NO_CELL)

Pool merged(Pool a, Pool b) { return Pool(a.value + b.value, NO_CELL); }

#endif

Pool cell_at(Window w, ivec2 cell) {
    float value = LOAD(src, w.plane + cell[0] * src_strides[2] + cell[1] * src_strides[3]);
#ifdef L2
    value *= value;
#endif
    return Pool(value, cell[0] * src_shape[3] + cell[1]);
}

Pool cell_or_empty(Window w, ivec2 cell) {
    if (any(lessThan(cell, ivec2(0))) || any(greaterThanEqual(cell, src_shape.zw))) return EMPTY;
    return cell_at(w, cell);
}

// One of the window's cells that lie in the image, counted in row order.
Pool real_cell(Window w, int number) {
    return cell_at(w, w.real_corner + ivec2(number / w.real_size[1], number % w.real_size[1]));
}

// The bits of the output that has pooled these cells. Stores its index, if that is asked for.
uint finished(Pool pool, int at[RANK]) {
    Window w = window_at(at);
#ifdef INDICES
    int cells_in_plane = src_shape[2] * src_shape[3];
    indices[address_of(at, indices_strides)] =
        uint(channels_last ? pool.cell * src_shape[1] + w.channel
                           : w.channel * cells_in_plane + pool.cell);
#endif
    float value = pool.value;
#ifndef MAX
    value /= float(w.counted_size[0]) * float(w.counted_size[1]);
#endif
#ifdef L2
    value = sqrt(value);
#endif
    return to_bits(activated(value));
}

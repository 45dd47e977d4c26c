// Lays out one operand of a matrix product: its lines (the rows of the left operand, the columns of
// the right) in panels, as floats or as codes less their zero point.
// The last panel is filled up with zeros, so that the product needs no code for edges.
#include "rows.h"
#include "reals.h"

#ifdef LEAST
#define TERM int
#else
#define TERM float
#endif

// A work item writes one depth of one panel. `layout` covers the batch and the depth; its second
// tensor is the zero points.
kernel void pack(const global element *restrict src, const global int *zero_points,
                 global TERM *restrict packed, rows layout, offsets line_strides, index_t lines,
                 index_t panel_lines, index_t panel_stride, axis depths, index_t items) {
    index_t item = get_global_id(0);
    if (item >= items) return;
    offsets start = row_start(layout, split_off(&item, depths));
    index_t panel = item;

    packed += start.dst + panel * panel_stride;
#if ON_GPU // where a panel has eight lines, which need not lie side by side
    TERM terms[8];
    UNROLLED(i, 8) {
#else
    global TERM *terms = packed;
    for (index_t i = 0; i < panel_lines; i++) {
#endif
        index_t line = panel * panel_lines + i;
        TERM term = 0;
        if (line < lines) {
            element value = src[start.first + line * line_strides.first];
#ifdef LEAST
            term = value - zero_points[start.second + line * line_strides.second];
#else
            term = to_real(value, (quantization){0});
#endif
        }
        terms[i] = term;
    }
#if ON_GPU
    if (line_strides.dst == 1)
        *(global JOIN(TERM, 8) *)packed = vload8(0, terms);
    else
        UNROLLED(i, 8) packed[i * line_strides.dst] = terms[i];
#endif
}

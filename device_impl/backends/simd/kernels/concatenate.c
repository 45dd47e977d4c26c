// Copies or requantizes inputs into their slices of the output. A work item is one element.
#include "quads.h"
#include "runs.h"
#include "stream_buffer.h"

enum { BATCH = 2048 }; // bytes

// `type` matters only where the quantizations differ.
struct format {
    enum type type;
    int32_t size;
};

// So many rows of `count` elements. The strides are in bytes.
struct block {
    int64_t rows, count, to_stride, from_stride;
};

// Both scales in one. From 2^16 on, every code but the zero point saturates anyway.
INLINE float factor(struct tensor from, struct tensor to) {
    return from.scale < to.scale * 0x1p16f ? from.scale / to.scale : 0x1p16f;
}

// `from.scale` is that factor.
INLINE void requantize_step(enum type type, struct tensor to, struct tensor from, struct step s) {
    read_quad_ahead(type, from, s);
    struct quad q = load_quad(type, unscaled(from), s);
    EACH_OF(i, 4)
        q.v[i] = multiply_add(q.v[i], splat(from.scale), splat(-from.zero_point * from.scale));
    store_scaled(type, to, s, q);
}

// The last step overlaps the one before.
INLINE void requantize_bytes(enum type type, struct tensor to, struct tensor from, int64_t count) {
    if (RARELY(count < QUAD)) return requantize_step(type, to, from, first_step(count));
    for (int64_t i = 0; i < count - QUAD; i += QUAD)
        requantize_step(type, to, from, (struct step){i, QUAD});
    requantize_step(type, to, from, (struct step){count - QUAD, QUAD});
}

INLINE void requantize(enum type type, struct tensor to, struct tensor from, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t some = min(LANES, count - i);
        store_real(type, to, i, load_real(type, from, i, some), some);
    }
}

#define EACH_ROW(b, to, from)                                                                      \
    for (int64_t row = 0; row < b.rows; row++, to.data += b.to_stride, from.data += b.from_stride)

OUT_OF_LINE void move(struct format format, struct tensor to, struct tensor from, struct block b) {
    if (to.scale == from.scale && to.zero_point == from.zero_point) {
        read_ahead(from.data, min(b.rows * b.count * format.size, BATCH));
        EACH_ROW(b, to, from) copy_bytes(to.data, from.data, b.count * format.size);
        return;
    }
    from.scale = factor(from, to);
    to.scale = 1;
    if (format.type == U8)
        EACH_ROW(b, to, from) requantize_bytes(U8, to, from, b.count);
    else if (format.type == S8)
        EACH_ROW(b, to, from) requantize_bytes(S8, to, from, b.count);
    else
        EACH_ROW(b, to, from) requantize(format.type, to, from, b.count);
}

INLINE struct tensor advanced(struct tensor t, int64_t bytes) {
    return (struct tensor){t.data + bytes, t.scale, t.zero_point};
}

// One input, into a slice of the same shape.
void concatenate_strided(struct format format, struct tensor slice, struct tensor source,
                         const struct axis *axes, int64_t begin, int64_t end) {
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run))
        move(format, advanced(slice, run.at.of[0] * format.size),
             advanced(source, run.at.of[1] * format.size), (struct block){1, run.count});
}

// A dense tensor as a matrix, whose rows hold the concatenated axis and those inside it.
struct matrix {
    struct tensor tensor;
    int64_t width;
};

// Bytes take so long to requantize that they are streamed without the buffer, if they can be.
INLINE bool streams_directly(struct format format, struct matrix out, const struct matrix *source) {
    for (int64_t column = 0; column < out.width; column += source++->width)
        if (source->width % QUAD) return false;
    return (format.type == U8 || format.type == S8) && (uintptr_t)out.tensor.data % QUAD == 0;
}

INLINE void stream_rows(enum type type, struct matrix out, const struct matrix *sources,
                        int64_t row, int64_t end) {
    for (struct tensor to = advanced(out.tensor, row * out.width); row < end; row++) {
        const char *row_end = to.data + out.width;
        for (const struct matrix *source = sources; to.data < row_end; source++) {
            struct tensor from = advanced(source->tensor, row * source->width);
            int64_t width = source->width;
            from.scale = factor(from, to);
            for (int64_t i = 0; i < width; i += QUAD)
                requantize_step(type, to, from, (struct step){i, QUAD, true});
            to.data += width;
        }
    }
}

// All inputs, none of them empty. The output is written in order, a batch at a time: several whole
// rows if they are short, and otherwise a part of one.
void concatenate_dense(struct format format, struct matrix out, const struct matrix *sources,
                       bool stream, int64_t begin, int64_t end) {
    const int64_t size = format.size, batch = BATCH / size, whole_rows = batch / out.width;
    const struct matrix *source = sources;
    int64_t row = begin / out.width, column = begin % out.width;
    int64_t start = 0; // the source's first column in the output
    bool direct = CAN_STREAM && stream && streams_directly(format, out, sources);
    struct stream_buffer output;
    open_stream_buffer(&output, stream);
    for (int64_t at = begin; at < end;) {
        if (direct && column == 0 && row < end / out.width) {
            if (format.type == U8)
                stream_rows(U8, out, sources, row, end / out.width);
            else
                stream_rows(S8, out, sources, row, end / out.width);
            row = end / out.width;
            at = row * out.width;
            continue;
        }
        int64_t rows =
            whole_rows > 1 && column == 0 && at + whole_rows * out.width <= end ? whole_rows : 1;
        int64_t stop = column + min(min(batch, out.width - column), end - at);
        struct tensor to = out.tensor;
        to.data = reserve(&output, to.data + at * size, rows * (stop - column) * size);
        at += rows * (stop - column);
        while (column < stop) {
            for (; column >= start + source->width; source++) start += source->width;
            struct block b = {rows, min(stop, start + source->width) - column, out.width * size,
                              source->width * size};
            move(format, to,
                 advanced(source->tensor, (row * source->width + column - start) * size), b);
            to.data += b.count * size;
            column += b.count;
        }
        if (column < out.width) continue;
        row += rows;
        column = start = 0;
        source = sources;
    }
    close_stream_buffer(&output);
}

// Copies or requantizes inputs into their slices of the output. A work item is one element.
#include "runs.h"
#include "stream_buffer.h"
#include "tensor.h"

// `type` matters only where the quantizations differ.
struct format {
    enum type type;
    int32_t size;
};

INLINE void requantize(enum type type, struct tensor to, struct tensor from, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store_real(type, to, i, load_real(type, from, i, LANES), LANES);
    if (i < count) store_real(type, to, i, load_real(type, from, i, count - i), count - i);
}

INLINE void move(struct format format, struct tensor to, struct tensor from, int64_t count) {
    if (to.scale == from.scale && to.zero_point == from.zero_point)
        return copy_bytes(to.data, from.data, count * format.size);
    if (format.type == U8) return requantize(U8, to, from, count);
    if (format.type == S8) return requantize(S8, to, from, count);
    requantize(format.type, to, from, count);
}

INLINE struct tensor advanced(struct tensor t, int64_t bytes) {
    return (struct tensor){t.data + bytes, t.scale, t.zero_point};
}

// One input, into a slice of the same shape.
void concatenate_strided(struct format format, struct tensor slice, struct tensor source,
                         const struct axis *axes, int64_t begin, int64_t end) {
    for (struct run run = first_run(axes, begin, end); run.count; run = next_run(axes, run))
        move(format, advanced(slice, run.at.of[0] * format.size),
             advanced(source, run.at.of[1] * format.size), run.count);
}

// A dense tensor as a matrix, whose rows hold the concatenated axis and those inside it.
struct matrix {
    struct tensor tensor;
    int64_t width;
};

// All inputs, none of them empty, in the output's order.
void concatenate_dense(struct format format, struct matrix out, const struct matrix *sources,
                       int64_t source_count, bool stream, int64_t begin, int64_t end) {
    const struct matrix *source = sources;
    int64_t row = begin / out.width, column = begin % out.width;
    for (; column >= source->width; source++) column -= source->width;
    int64_t longest = stream ? STREAM_BATCH / format.size : out.width;
    struct stream_buffer output;
    open_stream_buffer(&output, stream);
    for (int64_t at = begin, count; at < end; at += count) {
        count = min(longest, min(source->width - column, end - at));
        struct tensor to = out.tensor;
        to.data = reserve(&output, to.data + at * format.size, count * format.size);
        struct tensor from = advanced(source->tensor, (row * source->width + column) * format.size);

        move(format, to, from, count);
        column += count;
        if (column < source->width) continue;
        column = 0;
        if (++source < sources + source_count) continue;
        source = sources;
        row++;
    }
    close_stream_buffer(&output);
}

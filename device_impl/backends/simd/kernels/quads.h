// Rows in steps of four vectors. A step's branches are then shared by enough work to hide them, and
// even 8-bit results fill a whole vector.
#pragma once
#include "tensor.h"

enum { QUAD = 4 * LANES };

struct quad {
    vfloat v[4];
};

// `count` elements from `at` on. It is QUAD except at a row's ends, and 0 once the row is done.
struct step {
    int64_t at, count;
    bool stream;
};

INLINE struct step first_step(int64_t length) { return (struct step){0, min(QUAD, length)}; }

INLINE struct step next_step(struct step s, int64_t length) {
    return (struct step){s.at + s.count, min(QUAD, length - s.at - s.count), s.stream};
}

// For a row that is written to `out`. If it is streamed, a short first step aligns the others.
INLINE struct step first_output_step(enum type type, struct tensor out, int64_t length,
                                     bool stream) {
    if (!stream || !is_streamable(out.data, length * size_of(type))) return first_step(length);
    int64_t head = -(uintptr_t)out.data % VECTOR_BYTES / size_of(type);
    return (struct step){0, min(head ? head : QUAD, length), true};
}

// Calls function(..., step) for `s` and the whole steps that follow, and leaves `s` at the last.
// The code for short steps drops out of this loop.
#define WHOLE_STEPS(s, length, function, ...)                                                      \
    for (;; s.at += QUAD) {                                                                        \
        function(__VA_ARGS__, (struct step){s.at, QUAD, s.stream});                                \
        if (s.at + 2 * QUAD > (length)) break;                                                     \
    }

// Calls function(..., step) for each step of a row.
#define FOR_STEPS(first, length, function, ...)                                                    \
    for (struct step s = first; s.count; s = next_step(s, length)) {                               \
        if (s.count < QUAD)                                                                        \
            function(__VA_ARGS__, s);                                                              \
        else                                                                                       \
            WHOLE_STEPS(s, length, function, __VA_ARGS__)                                          \
    }

// The same tensor from element `at` on.
INLINE struct tensor from_element(enum type type, struct tensor t, int64_t at) {
    return (struct tensor){t.data + at * size_of(type), t.scale, t.zero_point};
}

// Its codes are taken for the values themselves.
INLINE struct tensor unscaled(struct tensor t) { return (struct tensor){t.data, 1, 0}; }

// Short steps are kept out of line, since they would make up most of a kernel's code.
OUT_OF_LINE void load_few(enum type type, struct tensor t, int64_t count, vfloat to[4]) {
    EACH_OF(i, 4) to[i] = splat(0);
    for (int64_t i = 0; i < count; i += LANES) *to++ = load_real(type, t, i, min(LANES, count - i));
}

OUT_OF_LINE void store_few(enum type type, struct tensor t, int64_t count, const vfloat from[4]) {
    for (int64_t i = 0; i < count; i += LANES)
        store_real(type, t, i, *from++, min(LANES, count - i));
}

INLINE struct quad load_quad(enum type type, struct tensor t, struct step s) {
    vfloat few[4];
    t = from_element(type, t, s.at);
    if (s.count < QUAD) load_few(type, t, s.count, few);
    struct quad q;
    EACH_OF(i, 4) q.v[i] = s.count < QUAD ? few[i] : load_real(type, t, i * LANES, LANES);
    return q;
}

// Sets the lanes past a short step's end.
INLINE struct quad with_rest(struct quad q, struct step s, float rest) {
    if (s.count < QUAD)
        EACH_OF(i, 4) q.v[i] = first_lanes(q.v[i], s.count - i * LANES, rest);
    return q;
}

// For a quantized type, `q` is already counted in steps of the scale, and is below 2^31.
INLINE void store_scaled(enum type type, struct tensor t, struct step s, struct quad q) {
    t = from_element(type, t, s.at);
    t.scale = 1;
    if (s.count < QUAD)
        return store_few(type, t, s.count, (vfloat[]){q.v[0], q.v[1], q.v[2], q.v[3]});
#ifdef __AVX2__
    if (type == U8 || type == S8) {
        uint8_t sign = type == S8 ? 0x80 : 0; // signed codes are unsigned ones less 128
        vint steps[4];
        EACH_OF(i, 4) steps[i] = round_to_int(q.v[i]);
        return put_vector(t.data, saturated_bytes(steps, t.zero_point + sign) ^ sign, s.stream);
    }
#endif
    if (CAN_STREAM && s.stream)
        EACH_OF(i, 4) stream_real(type, t, i * LANES, q.v[i]);
    else
        EACH_OF(i, 4) store_real(type, t, i * LANES, q.v[i], LANES);
}

INLINE void store_quad(enum type type, struct tensor t, struct step s, struct quad q) {
    if (type >= U8)
        EACH_OF(i, 4) q.v[i] = at_most(q.v[i] * (1 / t.scale), splat(0x1p30f));
    store_scaled(type, t, s, q);
}

INLINE void read_quad_ahead(enum type type, struct tensor t, struct step s) {
    const char *from = t.data + s.at * size_of(type);
    EACH_OF(i, divide_up(QUAD * size_of(type), CACHE_LINE)) read_ahead(from + i * CACHE_LINE, 1);
}

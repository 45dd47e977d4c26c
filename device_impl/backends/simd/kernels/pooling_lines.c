// The steps of pooling that depend on the type: from the image into a line of floats, and from such
// a line into the output. Both layouts share them, so one build serves every type.
#include "pooling.h"

#define WITH_TYPE(type, function, ...)                                                             \
    ((type) == U8    ? function(U8, __VA_ARGS__)                                                   \
     : (type) == S8  ? function(S8, __VA_ARGS__)                                                   \
     : (type) == S16 ? function(S16, __VA_ARGS__)                                                  \
                     : WITH_FLOAT_TYPE(type, function, __VA_ARGS__))

// Four whole vectors of a line, or one of `count` elements.
INLINE void pool_vectors(enum type type, enum kind kind, bool squares, struct tensor image,
                         struct reach r, float *line, bool continues, int vectors, int64_t count) {
    vfloat totals[4];
    EACH_OF(i, vectors)
        totals[i] = continues ? load_floats(line + i * LANES) : splat(neutral(kind));
    for (int64_t cell = 0; cell < r.cells; cell++, image = from_element(type, image, r.stride)) {
        vfloat terms[4];
        EACH_OF(i, divide_up(vectors * LANES * size_of(type), CACHE_LINE))
            prefetch(image.data + r.ahead + i * CACHE_LINE, 1);
        EACH_OF(i, vectors) terms[i] = load_real(type, image, i * LANES, count);
        if (RARELY(squares))
            EACH_OF(i, vectors) terms[i] *= terms[i];
        EACH_OF(i, vectors) totals[i] = joined(kind, totals[i], terms[i]);
    }
    EACH_OF(i, vectors) store_floats(line + i * LANES, totals[i]);
}

INLINE void pool_typed(enum type type, enum kind kind, const struct job *job, struct reach r,
                       float *line, bool continues) {
    struct tensor image = from_element(type, job->image, r.from);
    bool squares = kind != MAX && job->kind == L2, may_overlap = !continues && r.length >= LANES;
    for (; r.lines > 0; r.lines--, image = from_element(type, image, r.step), line += r.pitch) {
        int64_t x = 0;
        for (; x + QUAD <= r.length; x += QUAD)
            pool_vectors(type, kind, squares, from_element(type, image, x), r, line + x, continues,
                         4, LANES);
        for (; x < r.length; x += LANES) {
            if (may_overlap) x = min(x, r.length - LANES);
            pool_vectors(type, kind, squares, from_element(type, image, x), r, line + x, continues,
                         1, min(LANES, r.length - x));
        }
        store_floats(line + r.length, splat(neutral(kind)));
    }
}

void pool_into_lines(const struct job *job, struct reach r, float *lines, bool continues) {
    if (job->kind == MAX) return WITH_TYPE(job->type, pool_typed, MAX, job, r, lines, continues);
    WITH_TYPE(job->type, pool_typed, AVG, job, r, lines, continues);
}

INLINE void store_typed(enum type type, struct tensor to, struct activation f, const float *line,
                        int64_t length) {
    for (int64_t x = 0; x < length; x += LANES)
        store_real(type, to, x, activated(f, load_floats(line + x)), min(LANES, length - x));
}

void store_line(const struct job *job, char *to, const float *line, int64_t length) {
    struct tensor pooled = {to, job->pooled.scale, job->pooled.zero_point};
    WITH_TYPE(job->type, store_typed, pooled, job->activation, line, length);
}

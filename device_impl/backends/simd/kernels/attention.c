// Attention with an online softmax, which holds the scores of KEYS keys at a time. A work item is
// LANES queries that share a head of k, one in each lane, so that no sum runs across lanes.
#include "floats.h"
#include "functions.h"

enum { KEYS = 8 };

// Strides along b, h and s or t.
struct rows {
    struct tensor tensor;
    int64_t item, head, position;
};

struct job {
    struct rows q, k, v, mask, out;
    enum type type;
    int32_t has_mask;
    float scale, cap;
    int64_t key_heads, group, queries, keys, depth, width;
    int64_t first, last; // query i sees key j if first <= j - i <= last
};

// At each position all heads of the group come in turn, so that one token fills several lanes.
struct tile {
    int64_t item, key_head, start, count;
};

INLINE int64_t row_of(struct rows rows, const struct job *job, struct tile tile, int lane) {
    int64_t query = tile.start + lane, head = tile.key_head * job->group + query % job->group;
    return tile.item * rows.item + head * rows.head + query / job->group * rows.position;
}

// Writes whole vectors, so `to` needs room for LANES more.
OUT_OF_LINE void read_row(float *to, enum type type, struct tensor from, int64_t at,
                          int64_t length) {
    for (int64_t i = 0; i < length; i += LANES)
        store_floats(to + i,
                     WITH_FLOAT_TYPE(type, load_real, from, at + i, min(LANES, length - i)));
}

// `length` columns of each query's row, from `column` on: one vector for each column.
OUT_OF_LINE void read_columns(vfloat *to, struct rows from, const struct job *job, struct tile tile,
                              int64_t column, int64_t length) {
    float row[length + LANES];
    for (int lane = 0; lane < tile.count; lane++) {
        read_row(row, job->type, from.tensor, row_of(from, job, tile, lane) + column, length);
        for (int64_t i = 0; i < length; i++) to[i][lane] = row[i];
    }
}

// KEYS rows of k or v. Past the last key, that one is repeated.
INLINE void read_keys(float *to, struct rows from, const struct job *job, struct tile tile,
                      int64_t key, int64_t length) {
    int64_t head = tile.item * from.item + tile.key_head * from.head;
    for (int j = 0; j < KEYS; j++) {
        int64_t at = head + min(key + j, job->keys - 1) * from.position;
        read_row(to + j * length, job->type, from.tensor, at, length);
    }
}

INLINE void attend(const struct job *job, struct tile tile) {
    const int64_t depth = job->depth, width = job->width;
    vfloat q[depth], sums[width], bias[KEYS] = {0}, peak = splat(-INFINITY), total = {0};
    float rows[KEYS * max(depth, width) + LANES];
    memset(q, 0, sizeof q);
    memset(sums, 0, sizeof sums);
    read_columns(q, job->q, job, tile, 0, depth);

    vint first = {0}, last = {0};
    for (int lane = 0; lane < LANES; lane++) {
        int64_t position = (tile.start + min(lane, tile.count - 1)) / job->group;
        first[lane] = max(position + job->first, 0);
        last[lane] = min(position + job->last, job->keys - 1);
    }

    for (int64_t key = first[0]; key <= last[LANES - 1]; key += KEYS) {
        vfloat scores[KEYS] = {0}, higher = peak;
        read_keys(rows, job->k, job, tile, key, depth);
        for (int64_t i = 0; i < depth; i++)
#pragma GCC unroll 8
            for (int j = 0; j < KEYS; j++)
                scores[j] = multiply_add(q[i], splat(rows[j * depth + i]), scores[j]);

        if (job->has_mask)
            read_columns(bias, job->mask, job, tile, key, min(KEYS, job->keys - key));
        for (int j = 0; j < KEYS; j++) {
            vfloat score = scores[j] * job->scale;
            if (job->cap) score = job->cap * hyperbolic_tangent(score / job->cap);
            vint seen = (first <= (int32_t)(key + j)) & (last >= (int32_t)(key + j));
            scores[j] = select_float(seen, score + bias[j], splat(-INFINITY));
            higher = maximum(higher, scores[j]);
        }
        // Until a query has seen a key, its maximum is -inf, which must not be subtracted.
        vfloat shift = select_float(higher == -INFINITY, splat(0), higher);
        vfloat fading = exponential(peak - shift);
        peak = higher;
        total *= fading;
        for (int j = 0; j < KEYS; j++) total += scores[j] = exponential(scores[j] - shift);

        read_keys(rows, job->v, job, tile, key, width);
        for (int64_t i = 0; i < width; i++) {
            vfloat sum = sums[i] * fading;
#pragma GCC unroll 8
            for (int j = 0; j < KEYS; j++)
                sum = multiply_add(scores[j], splat(rows[j * width + i]), sum);
            sums[i] = sum;
        }
    }

    for (int lane = 0; lane < tile.count; lane++) {
        int64_t at = row_of(job->out, job, tile, lane);
        float divisor = total[lane] == 0 ? 1 : total[lane];
        for (int64_t i = 0; i < width; i++) rows[i] = sums[i][lane];
        for (int64_t i = 0; i < width; i += LANES) {
            int64_t count = min(LANES, width - i);
            vfloat sum = (vfloat)load_bytes(rows + i, count * sizeof(float));
            WITH_FLOAT_TYPE(job->type, store_real, job->out.tensor, at + i, sum / divisor, count);
        }
    }
}

// There is a work item for every query. Those that start a tile do the work.
void attention(struct job job, int64_t begin, int64_t end) {
    int64_t queries = job.group * job.queries;
    for (int64_t item = begin; item < end; item++) {
        int64_t head = item / queries, start = item % queries;
        if (start % LANES) continue;
        attend(&job, (struct tile){head / job.key_heads, head % job.key_heads, start,
                                   min(LANES, queries - start)});
    }
}

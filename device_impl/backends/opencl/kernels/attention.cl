// Attention with an online softmax, which holds the scores of KEYS keys at a time. A work item is
// LANES queries that share a head of k, one in each lane, so that no sum runs across lanes.
// HEAD_SIZE is a multiple of LANES that neither head size exceeds.
#include "heads.h"

#define KEYS 8

typedef struct {
    steps q, k, v, mask, dst;
    axis tiles, key_heads, group;
    index_t queries, keys, depth, width;
    index_t first, last; // query i sees key j if first <= j - i <= last
    index_t has_mask, items;
} job;

// At each position all heads of the group come in turn, so that one token fills several lanes.
typedef struct {
    index_t item, key_head, start, count;
    axis group;
} tile;

// The same memory as vectors and as lanes.
typedef union {
    floats all;
    float lanes[LANES];
} column;

static index_t query_row(steps along, tile at, int lane) {
    index_t position = at.start + lane, member = split_off(&position, at.group);
    return row_of(along, at.item, at.key_head * at.group.extent + member, position);
}

// `length` columns of each query's row: one vector for each column.
static RARE void read_columns(column *to, const global element *from, steps along, tile at,
                              index_t length) {
    for (int lane = 0; lane < at.count; lane++) {
        const global element *row = from + query_row(along, at, lane);
        for (index_t i = 0; i < length; i += LANES) {
            column part = {read(row + i, length - i)};
            for (int n = 0; n < LANES && i + n < length; n++)
                to[i + n].lanes[lane] = part.lanes[n];
        }
    }
}

// KEYS rows of k or v, of which `count` exist. After those, the last is repeated.
static RARE void read_keys(float *to, const global element *from, index_t step, index_t count,
                           index_t length) {
    for (index_t j = 0; j < KEYS; j++)
        for (index_t i = 0; i < length; i += LANES)
            STORE(read(from + min(j, count - 1) * step + i, length - i), to + j * HEAD_SIZE + i);
}

kernel void attention(const global element *q, const global element *k, const global element *v,
                      const global element *mask, global element *dst, job job, float scale,
                      float cap) {
    index_t item = get_global_id(0);
    if (item >= job.items) return;
    const index_t start = split_off(&item, job.tiles) * LANES;
    const index_t key_head = split_off(&item, job.key_heads);
    const tile at = {item, key_head, start,
                     min(job.queries * job.group.extent - start, (index_t)LANES), job.group};

    column queries[HEAD_SIZE], sums[HEAD_SIZE], bias[KEYS] = {0};
    float rows[KEYS * HEAD_SIZE];
    for (index_t i = 0; i < max(job.depth, job.width); i++)
        queries[i].all = sums[i].all = 0.0f;
    read_columns(queries, q, job.q, at, job.depth);

    int firsts[LANES], lasts[LANES];
    for (index_t lane = 0; lane < LANES; lane++) {
        index_t position = divide(start + min(lane, at.count - 1), job.group);
        firsts[lane] = max(position + job.first, (index_t)0);
        lasts[lane] = min(position + job.last, job.keys - 1);
    }

    floats peak = -INFINITY, total = 0.0f;
    for (int key = firsts[0]; key <= lasts[LANES - 1]; key += KEYS) {
        const index_t left = job.keys - key;
        floats scores[KEYS] = {0}, higher = peak;
        read_keys(rows, k + row_of(job.k, item, key_head, key), job.k.position, left, job.depth);
        for (index_t i = 0; i < job.depth; i++)
#pragma unroll
            for (int j = 0; j < KEYS; j++)
                scores[j] += queries[i].all * rows[j * HEAD_SIZE + i];

        if (job.has_mask) read_columns(bias, mask + key, job.mask, at, min(left, (index_t)KEYS));
        for (int j = 0; j < KEYS; j++) {
            floats score = scores[j] * scale;
            if (cap > 0) score = cap * tanh(score / cap);
            ints seen = LOAD(firsts) <= key + j & LOAD(lasts) >= key + j;
            scores[j] = seen ? score + bias[j].all : (floats)(-INFINITY);
            higher = fmax(higher, scores[j]);
        }
        // Until a query has seen a key, its maximum is -inf, which must not be subtracted.
        floats shift = higher == -INFINITY ? (floats)0.0f : higher, fading = exp(peak - shift);
        peak = higher;
        total *= fading;
        for (int j = 0; j < KEYS; j++)
            total += scores[j] = exp(scores[j] - shift);

        read_keys(rows, v + row_of(job.v, item, key_head, key), job.v.position, left, job.width);
        for (index_t i = 0; i < job.width; i++) {
            floats sum = sums[i].all * fading;
#pragma unroll
            for (int j = 0; j < KEYS; j++)
                sum += scores[j] * rows[j * HEAD_SIZE + i];
            sums[i].all = sum;
        }
    }

    const column divisors = {total == 0.0f ? (floats)1.0f : total};
    for (int lane = 0; lane < at.count; lane++) {
        global element *row = dst + query_row(job.dst, at, lane);
        for (index_t i = 0; i < job.width; i += LANES) {
            column part = {(floats)0.0f};
            for (int n = 0; n < LANES && i + n < job.width; n++)
                part.lanes[n] = sums[i + n].lanes[lane];
            write(part.all / divisors.lanes[lane], row + i, job.width - i);
        }
    }
}

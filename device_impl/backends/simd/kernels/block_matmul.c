// Products with weights of a block type, which are read where they lie. `pack` first lays the
// activations out as a group of weights meets them: Q8_0 stays in bytes, and floats become F32.
#include "activation.h"
#include "block_groups.h"
#include "runs.h"

enum operand { A, B, OUT };
// A tile is four rows of one column, or one row of four columns. Those lie far apart in their
// panel, since a core reads four streams from memory almost twice as fast as one.
enum { TILE = 4, PANEL_COLUMNS = 64, PREFETCH_BYTES = 1024 };

struct __attribute__((packed)) packed_codes {
    vchars first, second; // the halves of each block
    vint offset;          // what a block's sum gains when the weights are made unsigned
    vfloat scale;
};

struct __attribute__((packed)) packed_floats {
    vfloat by_byte[2][4]; // for each half of a block and each byte of a lane
};

struct job {
    const char *a, *b, *bias;
    char *packed, *out;
    int32_t a_type; // an `enum type`, or Q8_0
    enum block_type b_type;
    enum type out_type;
    struct activation activation;
    int64_t rows, columns, blocks;
    int64_t row_strides[OPERANDS]; // that of a is in bytes, once it is packed
};

INLINE int unsigned_offset(enum block_type type) {
    return type == Q8_0 ? 128 : type == Q4_0 ? 8 : 12;
}

// The blocks of a last, short group, followed by zeros.
OUT_OF_LINE const char *filled_up(char *group, const char *blocks, int64_t bytes) {
    memset(group, 0, GROUP * LARGEST_BLOCK);
    return memcpy(group, blocks, bytes);
}

static struct packed_codes pack_codes(const char *blocks, int64_t count, enum block_type weights) {
    char group[GROUP * LARGEST_BLOCK];
    if (count < GROUP) blocks = filled_up(group, blocks, count * block_bytes(Q8_0));
    struct packed_codes x = {.scale = load_scales(Q8_0, blocks)};
    x.first = (vchars)load_halves(blocks + 2, block_bytes(Q8_0));
    x.second = (vchars)load_halves(blocks + 2 + HALF, block_bytes(Q8_0));
    vbytes ones = (vbytes){0} + 1;
    vint sums = pair_sums(dot_bytes(ones, ones, x.first, x.second));
    x.offset = block_sums((vint[]){sums, sums, sums, sums}, false) * unsigned_offset(weights);
    return x;
}

static struct packed_floats pack_floats(enum type type, const char *a, int64_t count) {
    float values[GROUP * BLOCK] = {0};
    for (int64_t i = 0; i < count * BLOCK; i += LANES) {
        struct tensor row = {(char *)a};
        vfloat some = WITH_FLOAT_TYPE(type, load_real, row, i, min(LANES, count * BLOCK - i));
        store_floats(values + i, some);
    }
    struct packed_floats x;
    for (int i = 0; i < GROUP * BLOCK; i++)
        x.by_byte[i / HALF % 2][i % 4][i / BLOCK * 4 + i % HALF / 4] = values[i];
    return x;
}

// A work item is one row of a.
void pack(struct job job, const struct axis *rows, int64_t begin, int64_t end) {
    int64_t groups = divide_up(job.blocks, GROUP);
    for (int64_t row = begin; row < end; row++) {
        int64_t start = locate(rows, row).of[A];
        char *packed = job.packed + row * job.row_strides[A];
        for (int64_t group = 0; group < groups; group++) {
            int64_t first = group * GROUP, count = min(GROUP, job.blocks - first);
            if (job.a_type == Q8_0)
                ((struct packed_codes *)packed)[group] =
                    pack_codes(job.a + start + first * block_bytes(Q8_0), count, job.b_type);
            else
                ((struct packed_floats *)packed)[group] = pack_floats(
                    job.a_type, job.a + (start + first * BLOCK) * size_of(job.a_type), count);
        }
    }
}

INLINE vint times_codes(enum block_type type, const vbytes w[2], const struct packed_codes *x) {
    vbytes first = w[0] & 15, second = w[1] & 15;
    if (type == MXFP4) {
        first = (vbytes)(levels_of(type, first) + 12);
        second = (vbytes)(levels_of(type, second) + 12);
    }
    vint sums = pair_sums(dot_bytes(first, second, x->first, x->second));
    if (type != Q8_0) return sums;
    return sums + 16 * pair_sums(dot_bytes(w[0] >> 4 ^ 8, w[1] >> 4 ^ 8, x->first, x->second));
}

INLINE vfloat times_floats(enum block_type type, const vbytes w[2], const struct packed_floats *x) {
    vfloat sums[2];
    EACH_OF(i, 8) {
        int half = i / 4, byte = i % 4;
        vuint levels = type == Q8_0 ? (vuint)w[half] : (vuint)levels_of(type, w[half]);
        vfloat level = to_float((vint)(levels << (24 - 8 * byte)) >> 24);
        vfloat value = x->by_byte[half][byte];
        sums[half] = byte ? multiply_add(level, value, sums[half]) : level * value;
    }
    return sums[0] + sums[1];
}

struct weights {
    vbytes codes[2]; // of each half of a block
    vfloat scale;
};

INLINE struct weights load_weights(enum block_type type, const char *blocks) {
    vbytes first = load_halves(blocks + scale_bytes(type), block_bytes(type));
    vfloat scale = load_scales(type, blocks);
    if (type != Q8_0) return (struct weights){{first & 15, first >> 4}, scale};
    return (struct weights){{first, load_halves(blocks + 2 + HALF, block_bytes(type))}, scale};
}

struct tile {
    const char *x[TILE], *weights[TILE]; // of the two, one has the same address four times
    vfloat sums[TILE];
};

// The whole tile shares one vector of sums, in which lane i of each block is that of product i.
INLINE void add_codes(enum block_type type, bool is_one_row, struct tile *tile, int64_t x_at,
                      int64_t at) {
    const bool in_halves = type == Q4_0; // 16 of its products fit 16 bits, which spares widenings
    vint sums[TILE], offset;
    vfloat x_scale;
    EACH_OF(i, TILE) {
        const struct packed_codes *x = (const void *)(tile->x[is_one_row ? 0 : i] + x_at);
        struct weights w = load_weights(type, tile->weights[is_one_row ? i : 0] + at);
        sums[i] = in_halves ? (vint)dot_bytes(w.codes[0], w.codes[1], x->first, x->second)
                            : times_codes(type, w.codes, x);
        vint own = lane_numbers() % TILE == i;
        offset = i && !is_one_row ? select_int(own, x->offset, offset) : x->offset;
        x_scale = i && !is_one_row ? select_float(own, x->scale, x_scale) : x->scale;
    }
    vint whole = block_sums(sums, in_halves);
    if (in_halves) whole = pair_sums((vshorts)whole);
    vfloat scale = is_one_row ? load_four_scales(type, tile->weights, at)
                              : load_scales(type, tile->weights[0] + at);
    tile->sums[0] = multiply_add(to_float(whole - offset) * x_scale, scale, tile->sums[0]);
}

// Adds one group's products. `x_at` and `at` say where it lies in the rows of x and of the weights.
INLINE void add_group(enum block_type type, bool has_codes, bool is_one_row, struct tile *tile,
                      int64_t x_at, int64_t at) {
    if (is_one_row)
        EACH_OF(i, TILE) __builtin_prefetch(tile->weights[i] + at + PREFETCH_BYTES);
    if (has_codes) return add_codes(type, is_one_row, tile, x_at, at);
    EACH_OF(i, TILE) {
        struct weights w = load_weights(type, tile->weights[is_one_row ? i : 0] + at);
        const void *x = tile->x[is_one_row ? 0 : i] + x_at;
        tile->sums[i] = multiply_add(times_floats(type, w.codes, x), w.scale, tile->sums[i]);
    }
}

INLINE void sum_tile(enum block_type type, bool has_codes, bool is_one_row, struct tile tile,
                     int64_t blocks, float totals[TILE]) {
    const int x_step = has_codes ? sizeof(struct packed_codes) : sizeof(struct packed_floats);
    const int step = GROUP * block_bytes(type);
    int64_t whole = blocks / GROUP, rest = blocks % GROUP * block_bytes(type);
    // A short group comes first. With its calls after the loop, the sums would be kept in memory.
    if (rest) {
        char groups[TILE][GROUP * LARGEST_BLOCK];
        struct tile last = tile;
        EACH_OF(i, is_one_row ? TILE : 1) {
            last.weights[i] = filled_up(groups[i], tile.weights[i] + whole * step, rest);
        }
        add_group(type, has_codes, is_one_row, &last, whole * x_step, 0);
        EACH_OF(i, TILE) tile.sums[i] = last.sums[i];
    }
    for (int64_t x_at = 0, at = 0; x_at < whole * x_step; x_at += x_step, at += step)
        add_group(type, has_codes, is_one_row, &tile, x_at, at);
    EACH_OF(i, TILE) totals[i] = has_codes ? 0 : sum_of_lanes(tile.sums[i]);
    if (has_codes)
        EACH_OF(lane, LANES) totals[lane % TILE] += tile.sums[0][lane];
}

OUT_OF_LINE void multiply_tile(const struct job *job, bool is_one_row, const struct tile *tile,
                               float totals[TILE]) {
#define SUM_TILE(has_codes, is_one_row)                                                            \
    WITH_BLOCK_TYPE(job->b_type, sum_tile, has_codes, is_one_row, *tile, job->blocks, totals)
    if (job->a_type == Q8_0) return is_one_row ? SUM_TILE(true, true) : SUM_TILE(true, false);
    return is_one_row ? SUM_TILE(false, true) : SUM_TILE(false, false);
}

// So many rows, 1 or TILE, times so many columns. A tile past the last column repeats that one.
static void multiply_panel(const struct job *job, const char *x, const char *weights, int rows,
                           int columns, float totals[TILE][PANEL_COLUMNS]) {
    int tiles = rows == 1 ? divide_up(columns, TILE) : columns;
    for (int first = 0; first < tiles; first++) {
        struct tile tile = {0};
        int row[TILE], column[TILE];
        float sums[TILE];
        EACH_OF(i, TILE) {
            row[i] = rows == 1 ? 0 : i;
            column[i] = rows == 1 ? min(first + i * tiles, columns - 1) : first;
            tile.x[i] = x + row[i] * job->row_strides[A];
            tile.weights[i] = weights + column[i] * job->row_strides[B];
        }
        multiply_tile(job, rows == 1, &tile, sums);
        for (int i = 0; i < TILE; i++) totals[row[i]][column[i]] = sums[i];
    }
}

INLINE void finish(enum type type, struct job job, const float *totals, int64_t first,
                   int64_t columns, int64_t row_start) {
    struct tensor bias = {(char *)job.bias}, out = {job.out};
    for (int64_t i = 0; i < columns; i += LANES) {
        int64_t count = min(LANES, columns - i);
        vfloat sums = (vfloat)load_bytes(totals + i, count * sizeof(float));
        if (job.bias) sums += load_real(type, bias, first + i, count);
        store_real(type, out, row_start + first + i, activated(job.activation, sums), count);
    }
}

// A work item is a panel of columns of one product, in all rows.
void multiply(struct job job, const struct axis *batch, int64_t begin, int64_t end) {
    int64_t panels = divide_up(job.columns, PANEL_COLUMNS);
    for (int64_t item = begin; item < end; item++) {
        struct offsets at = locate(batch, item / panels);
        int64_t first = item % panels * PANEL_COLUMNS;
        int64_t count = min(PANEL_COLUMNS, job.columns - first);
        const char *weights = job.b + at.of[B] + first * job.row_strides[B];
        for (int64_t row = 0, rows; row < job.rows; row += rows) {
            rows = job.rows - row < TILE ? 1 : TILE;
            const char *x = job.packed + at.of[A] + row * job.row_strides[A];
            float totals[TILE][PANEL_COLUMNS];
            multiply_panel(&job, x, weights, rows, count, totals);
            for (int i = 0; i < rows; i++)
                WITH_FLOAT_TYPE(job.out_type, finish, job, totals[i], first, count,
                                at.of[OUT] + (row + i) * job.row_strides[OUT]);
        }
    }
}

// Batched matrix products, summed in floats or, with INTEGER, in 32-bit integers that wrap.
//
// A work item is ITEM_ROWS rows of one block of columns, and those that lie below each other are
// joined into a block. Operands of any type are first unpacked, a piece at a time, into buffers
// that stay in the cache, and a tile of the block is summed in registers.
#include "activation.h"
#include "runs.h"
#include "tensor.h"

enum { TILE_ROWS = 6, TILE_VECTORS = LANES > 32 ? 2 : VECTOR_REGISTERS / 8 };
enum { TILE_COLUMNS = TILE_VECTORS * LANES };
enum { ITEM_ROWS = 96, BLOCK_ROWS = 6 * ITEM_ROWS, BLOCK_COLUMNS = 128, BLOCK_DEPTH = 512 };
_Static_assert(BLOCK_COLUMNS % TILE_COLUMNS == 0, "a block must hold whole tiles");
enum operand { A, B, OUT };

// Element (i, j) is at i * row_stride + j * column_stride.
struct matrix {
    struct tensor tensor;
    enum type type;
    int64_t row_stride, column_stride;
};

// a's columns are neighbours in memory, and so are b's columns or else its rows.
struct job {
    struct matrix a, b, out, bias;
    int64_t rows, depth, columns;
    int64_t groups; // so many products in a row have their own run of channels, one for each column
    const float *scales; // b's, for each channel; NULL unless the types are quantized
    const char *zero_points;
    struct activation activation;
};

#if INTEGER
typedef uint32_t number;
typedef vuint vnumber;

INLINE vnumber load_numbers(struct matrix m, int64_t at, int64_t count) {
    return (vnumber)load_integers(m.type, m.tensor.data, at, count) - (number)m.tensor.zero_point;
}

INLINE vnumber add_product(vnumber sum, number a, vnumber b) { return sum + a * b; }

INLINE vnumber centred(const struct job *job, vnumber b, int64_t channel, int64_t count) {
    return job->scales ? b - (vnumber)load_integers(S32, job->zero_points, channel, count) : b;
}

INLINE void store_results(const struct job *job, struct tensor to, vnumber sums, int64_t channel,
                          int64_t count) {
    if (!job->scales) return store_integers(job->out.type, to.data, 0, (vint)sums, count);
    vfloat scale =
        job->a.tensor.scale * (vfloat)load_bytes(job->scales + channel, count * sizeof(float));
    store_real(job->out.type, to, 0, activated(job->activation, to_float((vint)sums) * scale),
               count);
}
#else
typedef float number;
typedef vfloat vnumber;

INLINE vnumber load_numbers(struct matrix m, int64_t at, int64_t count) {
    return load_real(m.type, m.tensor, at, count);
}

INLINE vnumber add_product(vnumber sum, number a, vnumber b) {
    return multiply_add(splat(a), b, sum);
}

INLINE vnumber centred(const struct job *job, vnumber b, int64_t channel, int64_t count) {
    return b;
}

INLINE void store_results(const struct job *job, struct tensor to, vnumber sums, int64_t channel,
                          int64_t count) {
    store_real(job->out.type, to, 0, activated(job->activation, sums), count);
}
#endif

struct block {
    struct offsets at; // of its first row in a, its first column in b, and its corner in out
    int64_t rows, columns, channel;
};

// The columns of b that one tile needs, and the sums of a row of tiles.
typedef vnumber panel[BLOCK_DEPTH + 1][TILE_VECTORS]; // one more keeps panels out of one cache set
typedef vnumber strip[TILE_ROWS][BLOCK_COLUMNS / LANES];

// Whether the stored values are already what the sums are made of.
INLINE bool is_plain(struct matrix m) { return !INTEGER && m.type == F32; }

// The rows of a that a row of tiles needs.
struct rows {
    const number *first;
    int64_t stride;
};

// F32 rows are used where they lie. Others are unpacked into `room`, and the last is repeated to
// fill the tile.
INLINE struct rows rows_of_a(vnumber room[TILE_ROWS][BLOCK_DEPTH / LANES], struct matrix a,
                             int64_t at, int64_t count, int64_t depth) {
    if (is_plain(a) && count >= TILE_ROWS)
        return (struct rows){(const number *)a.tensor.data + at, a.row_stride};
    for (int64_t i = 0; i < TILE_ROWS; i++)
        for (int64_t k = 0; k < depth; k += LANES)
            room[i][k / LANES] =
                load_numbers(a, at + min(i, count - 1) * a.row_stride + k, min(LANES, depth - k));
    return (struct rows){(const number *)room, BLOCK_DEPTH};
}

// Fills one vector of each of a panel's rows from `count` columns of b, each of which lies in
// order.
static void transpose_b(panel to, int vector, struct matrix b, int64_t at, int64_t count,
                        int64_t depth) {
    for (int64_t j = 0; j < count; j++) {
        for (int64_t k = 0; k < depth; k += LANES) {
            int64_t rows = min(LANES, depth - k);
            vnumber column = load_numbers(b, at + j * b.column_stride + k, rows);
            for (int lane = 0; lane < rows; lane++) to[k + lane][vector][j] = column[lane];
        }
    }
}

static void unpack_b(panel *panels, const struct job *job, struct block block, int64_t at,
                     int64_t depth) {
    struct matrix b = job->b;
    int64_t width = divide_up(block.columns, TILE_COLUMNS) * TILE_COLUMNS;
    for (int64_t k = 0; k < depth; k++) {
        int64_t j = 0;
        if (is_plain(b) && b.column_stride == 1) {
            const float *row = (float *)b.tensor.data + at + k * b.row_stride;
            for (panel *to = panels; j + TILE_COLUMNS <= block.columns; j += TILE_COLUMNS, to++) {
                prefetch(row + 8 * b.row_stride + j, sizeof(*to)[k]);
                memcpy((*to)[k], row + j, sizeof(*to)[k]);
            }
        }
        for (; j < width; j += LANES) {
            int64_t count = min(LANES, block.columns - j);
            bool direct = b.column_stride == 1 && count > 0;
            panels[j / TILE_COLUMNS][k][j / LANES % TILE_VECTORS] =
                direct ? load_numbers(b, at + k * b.row_stride + j, count) : (vnumber){0};
        }
    }
    for (int64_t j = 0; j < block.columns; j += LANES) {
        int64_t count = min(LANES, block.columns - j), vector = j / LANES % TILE_VECTORS;
        vnumber(*rows)[TILE_VECTORS] = panels[j / TILE_COLUMNS];
        if (b.column_stride != 1)
            transpose_b(rows, vector, b, at + j * b.column_stride, count, depth);
        for (int64_t k = 0; k < depth; k++)
            rows[k][vector] = centred(job, rows[k][vector], block.channel + j, count);
    }
}

// Adds to the tile whose first column is `column`, and which is so many vectors wide.
INLINE void sum_tile(strip sums, int64_t column, int vectors, struct rows a, panel b, int64_t depth,
                     bool first) {
    vnumber tile[TILE_ROWS][TILE_VECTORS];
#define EACH_OF_TILE                                                                               \
    EACH_OF(i, TILE_ROWS)                                                                          \
        EACH_OF(v, vectors)
    EACH_OF_TILE tile[i][v] = (vnumber){0};
#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; k++)
        EACH_OF_TILE tile[i][v] = add_product(tile[i][v], a.first[i * a.stride + k], b[k][v]);
    if (!first) EACH_OF_TILE tile[i][v] += sums[i][column / LANES + v];
    EACH_OF_TILE sums[i][column / LANES + v] = tile[i][v];
}

OUT_OF_LINE void sum_strip(strip sums, int64_t columns, struct rows a, panel *b, int64_t depth,
                           bool first) {
    for (int64_t j = 0; j < columns; j += TILE_COLUMNS, b++) {
        EACH_OF(i, TILE_ROWS) prefetch(&sums[i][j / LANES], TILE_COLUMNS * sizeof(number));
        if (columns - j <= LANES)
            sum_tile(sums, j, 1, a, *b, depth, first);
        else
            sum_tile(sums, j, TILE_VECTORS, a, *b, depth, first);
    }
}

INLINE void scatter(char *to, int64_t stride, const char *from, int size, int64_t count) {
    for (int64_t i = 0; i < count; i++) memcpy(to + i * stride * size, from + i * size, size);
}

static void finish_row(const struct job *job, struct block block, const vnumber *sums,
                       int64_t row) {
    int size = size_of(job->out.type);
    int64_t stride = job->out.column_stride;
    char *first = job->out.tensor.data + (block.at.of[OUT] + row * job->out.row_stride) * size;
    prefetch(first + TILE_ROWS * job->out.row_stride * size, block.columns * size);
    if (is_plain(job->out) && stride == 1 && !job->bias.tensor.data &&
        job->activation.name == IDENTITY)
        return copy_bytes(first, sums, block.columns * size);
    for (int64_t j = 0; j < block.columns; j += LANES, sums++) {
        int64_t count = min(LANES, block.columns - j), channel = block.channel + j;
        char *out = first + j * stride * size;
        char apart[VECTOR_BYTES];
        struct tensor to = job->out.tensor;
        to.data = stride == 1 ? out : apart;
        vnumber total =
            job->bias.tensor.data ? *sums + load_numbers(job->bias, channel, count) : *sums;
        store_results(job, to, total, channel, count);
        if (stride != 1) scatter(out, stride, apart, size, count);
    }
}

static void multiply_block(const struct job *job, struct block block) {
    vnumber a[TILE_ROWS][BLOCK_DEPTH / LANES];
    panel b[BLOCK_COLUMNS / TILE_COLUMNS];
    strip sums[BLOCK_ROWS / TILE_ROWS];
    int64_t k = 0;
    do {
        int64_t depth = min(BLOCK_DEPTH, job->depth - k);
        unpack_b(b, job, block, block.at.of[B] + k * job->b.row_stride, depth);
        for (int64_t i = 0; i < block.rows; i += TILE_ROWS) {
            int64_t at = block.at.of[A] + i * job->a.row_stride + k;
            sum_strip(sums[i / TILE_ROWS], block.columns,
                      rows_of_a(a, job->a, at, block.rows - i, depth), b, depth, k == 0);
            if (k + depth < job->depth) continue;
            for (int64_t row = i; row < min(i + TILE_ROWS, block.rows); row++)
                finish_row(job, block, sums[i / TILE_ROWS][row - i], row);
        }
        k += BLOCK_DEPTH;
    } while (k < job->depth);
}

void matmul(const struct job *job, const struct axis *batch_axes, int64_t begin, int64_t end) {
    int64_t down = divide_up(job->rows, ITEM_ROWS), across = divide_up(job->columns, BLOCK_COLUMNS);
    for (int64_t item = begin, items; item < end; item += items) {
        items = min(BLOCK_ROWS / ITEM_ROWS, min(down - item % down, end - item));
        int64_t product = item / down / across;
        int64_t row = item % down * ITEM_ROWS, column = item / down % across * BLOCK_COLUMNS;
        struct block block = {
            .at = locate(batch_axes, product),
            .rows = min(items * ITEM_ROWS, job->rows - row),
            .columns = min(BLOCK_COLUMNS, job->columns - column),
            .channel = product % job->groups * job->columns + column,
        };
        block.at.of[A] += row * job->a.row_stride;
        block.at.of[B] += column * job->b.column_stride;
        block.at.of[OUT] += row * job->out.row_stride + column * job->out.column_stride;
        multiply_block(job, block);
    }
}

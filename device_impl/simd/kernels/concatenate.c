// Copies or requantizes each input into its slice of the output.
//
// A work item is a block: the same fraction of every input. Inputs that alternate within the
// output's rows thus fill each cache line while it is still in the cache.
#include "runs.h"
#include "tensor.h"

enum operand { SOURCE, SLICE };

struct piece {
    struct tensor source, slice;
    const struct axis *axes;
    int64_t size;
};

INLINE void copy(struct piece piece, int64_t element_bytes, int64_t begin, int64_t end) {
    for (struct run run = first_run(piece.axes, begin, end); run.count;
         run = next_run(piece.axes, run))
        copy_bytes(piece.slice.data + run.at.of[SLICE] * element_bytes,
                   piece.source.data + run.at.of[SOURCE] * element_bytes,
                   run.count * element_bytes);
}

INLINE void requantize(struct piece piece, enum type type, int64_t begin, int64_t end) {
    for (struct run run = first_run(piece.axes, begin, end); run.count;
         run = next_run(piece.axes, run)) {
        for (int64_t i = 0; i < run.count; i += LANES) {
            int64_t count = min(LANES, run.count - i);
            vfloat real = load_real(type, piece.source, run.at.of[SOURCE] + i, count);
            store_real(type, piece.slice, run.at.of[SLICE] + i, real, count);
        }
    }
}

// In doubles, since size * block may not fit in 64 bits.
INLINE int64_t block_start(int64_t size, int64_t block, int64_t blocks) {
    return size * ((double)block / blocks);
}

void concatenate(const struct piece *pieces, int64_t piece_count, int64_t element_bytes,
                 enum type type, int64_t blocks, int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; block++) {
        for (const struct piece *piece = pieces; piece < pieces + piece_count; piece++) {
            int64_t first = block_start(piece->size, block, blocks);
            int64_t last = block_start(piece->size, block + 1, blocks);
            if (piece->source.scale == piece->slice.scale &&
                piece->source.zero_point == piece->slice.zero_point)
                copy(*piece, element_bytes, first, last);
            else if (type == U8)
                requantize(*piece, U8, first, last);
            else if (type == S8)
                requantize(*piece, S8, first, last);
            else
                requantize(*piece, type, first, last);
        }
    }
}

// From blocks to floats. A work item takes WIDTH values from each half of a block.
#include "blocks.h"
#include "rows.h"

// A GPU stores a vector at once only through an aligned pointer to it.
#define STORE_VECTOR(type, vector, to)                                                             \
    if (ON_GPU && (size_t)(to) % sizeof(vector) == 0)                                              \
        *(global WIDE(type) *)(to) = vector;                                                       \
    else                                                                                           \
        WIDE(vstore)(vector, 0, to);

static void store_values(int type, values reals, global uchar *to, index_t at) {
    if (type == TYPE_F32) {
        STORE_VECTOR(float, reals, (global float *)to + at)
        return;
    }
    WIDE(ushort) narrow;
    if (type == TYPE_F16) {
        WIDE(vstore_half)(reals, 0, (half *)&narrow);
    } else {
        WIDE(uint) bits = NEAREST_BFLOAT16(WIDE(as_uint)(reals));
        narrow = WIDE(convert_ushort)(isnan(reals) ? (WIDE(uint))0x7FC0 : bits);
    }
    STORE_VECTOR(ushort, narrow, (global ushort *)to + at)
}

kernel void dequantize_blocks(const global uchar *src, global uchar *dst, int src_type,
                              int dst_type, axis blocks, rows layout, index_t items) {
    const int parts = BLOCK / 2 / WIDTH;
    if (get_global_id(0) >= items) return;
    index_t item = get_global_id(0) / parts, at = get_global_id(0) % parts * WIDTH;
    index_t place = split_off(&item, blocks);
    offsets row = row_start(layout, item);
    block x = load_block(src_type, src + row.first + place * block_bytes(src_type), at);
    at += row.dst + place * BLOCK;
    store_values(dst_type, x.first * x.scale, dst, at);
    store_values(dst_type, x.second * x.scale, dst, at + BLOCK / 2);
}

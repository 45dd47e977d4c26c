// From blocks to floats. A work item takes one block.
#include "blocks.h"
#include "rows.h"

static void store_values(int type, float16 values, global uchar *to, index_t at) {
    if (type == TYPE_F32) {
        vstore16(values, 0, (global float *)to + at);
    } else if (type == TYPE_F16) {
        vstore_half16(values, 0, (global half *)to + at);
    } else {
        uint16 bits = isnan(values) ? (uint16)0x7FC0 : NEAREST_BFLOAT16(as_uint16(values));
        vstore16(convert_ushort16(bits), 0, (global ushort *)to + at);
    }
}

kernel void dequantize_blocks(const global uchar *src, global uchar *dst, int src_type,
                              int dst_type, axis blocks, rows layout, index_t items) {
    index_t item = get_global_id(0);
    if (item >= items) return;
    index_t place = split_off(&item, blocks);
    offsets row = row_start(layout, item);
    block x = load_block(src_type, src + row.first + place * block_bytes(src_type));
    store_values(dst_type, x.first * x.scale, dst, row.dst + place * BLOCK);
    store_values(dst_type, x.second * x.scale, dst, row.dst + place * BLOCK + BLOCK / 2);
}

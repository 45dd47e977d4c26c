// Products with weights of a block type, which are read where they lie. TEAM work items share the
// blocks of one column, and use each for up to TILE_ROWS rows of a.
#include "activation.h"
#include "blocks.h"
#include "rows.h"

typedef struct {
    index_t rows, blocks, teams;
    offsets row_strides; // those of a and b are in bytes
    axis tiles, columns;
} sizes;

static float16 from_bfloat16(ushort16 bits) { return as_float16(convert_uint16(bits) << 16); }

// 32 activations. Floats have a scale of 1.
static block load_activations(int type, const global uchar *from) {
    const global float *singles = (const global float *)from;
    const global half *halves = (const global half *)from;
    const global ushort *shorts = (const global ushort *)from;
    if (type == TYPE_F32) return (block){vload16(0, singles), vload16(1, singles), 1.0f};
    if (type == TYPE_F16) return (block){vload_half16(0, halves), vload_half16(1, halves), 1.0f};
    if (type == Q8_0) return load_block(Q8_0, from, 0);
    return (block){from_bfloat16(vload16(0, shorts)), from_bfloat16(vload16(1, shorts)), 1.0f};
}

static float sum_of_lanes(float16 terms) {
    float8 eight = terms.lo + terms.hi;
    float4 four = eight.lo + eight.hi;
    return four.x + four.y + four.z + four.w;
}

// Through a tree in local memory. The team's first item gets the sum.
static float team_sum(float own, local float *sums) {
#if TEAM > 1
    int item = get_local_id(0);
    sums[item] = own;
    for (int left = TEAM / 2; left > 0; left /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item % TEAM < left) sums[item] = own += sums[item + left];
    }
#endif
    return own;
}

static float load_value(int type, const global uchar *from, index_t at) {
    if (type == TYPE_F32) return ((const global float *)from)[at];
    if (type == TYPE_F16) return vload_half(at, (const global half *)from);
    return as_float((uint)((const global ushort *)from)[at] << 16);
}

static void store_value(int type, float value, global uchar *to, index_t at) {
    if (type == TYPE_F32)
        ((global float *)to)[at] = value;
    else if (type == TYPE_F16)
        vstore_half(value, at, (global half *)to);
    else
        ((global ushort *)to)[at] = isnan(value) ? 0x7FC0 : NEAREST_BFLOAT16(as_uint(value));
}

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
multiply_blocks(const global uchar *a, const global uchar *b, const global uchar *bias,
                global uchar *dst, int a_type, int b_type, int dst_type, activation function,
                sizes size, rows batch) {
    local float shared[TILE_ROWS][GROUP_SIZE];
    index_t team = get_global_id(0) / TEAM, member = get_global_id(0) % TEAM;
    // A spare team repeats the last one's work, since all of a group must reach the barriers.
    bool stores = team < size.teams && member == 0;
    team = min(team, size.teams - 1);
    index_t first_row = split_off(&team, size.tiles) * TILE_ROWS;
    index_t column = split_off(&team, size.columns);
    index_t count = min((index_t)TILE_ROWS, size.rows - first_row);
    offsets start = row_start(batch, team);
    a += start.first + first_row * size.row_strides.first;
    b += start.second + column * size.row_strides.second;

    float sums[TILE_ROWS] = {0};
    for (index_t i = member; i < size.blocks; i += TEAM) {
        block weights = load_block(b_type, b + i * block_bytes(b_type), 0);
        for (int row = 0; row < count; row++) {
            block x = load_activations(a_type,
                                       a + row * size.row_strides.first + i * block_bytes(a_type));
            float sum = sum_of_lanes(x.first * weights.first + x.second * weights.second);
            sums[row] += sum * x.scale * weights.scale;
        }
    }
    for (int row = 0; row < TILE_ROWS; row++)
        sums[row] = team_sum(sums[row], shared[row]);
    for (int row = 0; stores && row < count; row++) {
        float total = bias ? sums[row] + load_value(dst_type, bias, column) : sums[row];
        index_t at = start.dst + (first_row + row) * size.row_strides.dst + column;
        store_value(dst_type, activate(total, function), dst, at);
    }
}

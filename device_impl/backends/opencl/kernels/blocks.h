// The block types of GGUF files. A block is a scale and then the codes of 32 values.
// Types are chosen at run time, so that one build serves all.
#pragma once
#include "indexing.h"

enum { TYPE_F32, TYPE_F16, TYPE_BF16, Q8_0, Q4_0, MXFP4 };
#define BLOCK 32

// A work item loads WIDTH values from each half of a block: 4, or all 16.
#define WIDE(name) JOIN(name, WIDTH)
#if WIDTH == 16
#define LOAD_PAIRS vload8
#else
#define LOAD_PAIRS vload2
#endif
typedef WIDE(float) values;
typedef WIDE(uchar) bytes;

typedef struct {
    values first, second;
    float scale;
} block;

// PoCL moves a packed struct with one instruction, where its vloadN moves the bytes one by one.
typedef struct __attribute__((packed)) {
    bytes lanes;
} unaligned_bytes;

static bytes load_bytes(const global uchar *from) {
    return ((const global unaligned_bytes *)from)->lanes;
}

// From an even address. A GPU needs half as many loads for that.
static bytes load_pairs(const global uchar *from) {
#if ON_GPU
    return WIDE(as_uchar)(LOAD_PAIRS(0, (const global ushort *)from));
#else
    return load_bytes(from);
#endif
}

// The bytes that 32 values take.
static int block_bytes(int type) {
    return type == TYPE_F32 ? 128 : type < Q8_0 ? 64 : type == Q8_0 ? 34 : type == Q4_0 ? 18 : 17;
}

// Twice what E2M1 codes stand for: 0, 1, 2, 3, 4, 6, 8 and 12, and then their negatives.
static values doubled_levels(bytes codes) {
    WIDE(char) size = WIDE(as_char)(codes & (uchar)7);
    size += max(size - (char)4, (char)0) + ((size == (char)7) & (char)2);
    return WIDE(convert_float)(codes > (uchar)7 ? -size : size);
}

// The values from `at` on in each half, which is a multiple of WIDTH.
static block load_block(int type, const global uchar *from, int at) {
    if (type == MXFP4) {
        bytes codes = load_bytes(from + 1 + at);
        uint exponent = *from; // halved to go with the levels, which makes the least two subnormal
        float scale = as_float(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
        return (block){doubled_levels(codes & (uchar)15), doubled_levels(codes >> 4), scale};
    }
    float scale = vload_half(0, (const global half *)from);
    bytes codes = load_pairs(from + 2 + at);
    if (type == Q4_0) {
        values low = WIDE(convert_float)(codes & (uchar)15), high = WIDE(convert_float)(codes >> 4);
        return (block){low - 8, high - 8, scale};
    }
    values second = WIDE(convert_float)(WIDE(as_char)(load_pairs(from + 18 + at)));
    return (block){WIDE(convert_float)(WIDE(as_char)(codes)), second, scale};
}

// For a float or a vector of them, whose bits are the unsigned `bits`.
#define NEAREST_BFLOAT16(bits) (((bits) + 0x7FFF + ((bits) >> 16 & 1)) >> 16)

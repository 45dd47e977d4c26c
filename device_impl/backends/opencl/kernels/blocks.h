// The block types of GGUF files. A block is a scale and then the codes of 32 values.
// Types are chosen at run time, so that one build serves all.
#pragma once
#include "indexing.h"

enum { TYPE_F32, TYPE_F16, TYPE_BF16, Q8_0, Q4_0, MXFP4 };
#define BLOCK 32

typedef struct {
    float16 first, second;
    float scale;
} block;

// 16 bytes at any address. PoCL moves this with one instruction, which it does not do for vload16.
typedef struct __attribute__((packed)) {
    uchar16 lanes;
} sixteen_bytes;

static uchar16 load_bytes(const global uchar *from) {
    return ((const global sixteen_bytes *)from)->lanes;
}

// The bytes that 32 values take.
static int block_bytes(int type) {
    return type == TYPE_F32 ? 128 : type < Q8_0 ? 64 : type == Q8_0 ? 34 : type == Q4_0 ? 18 : 17;
}

// Twice what E2M1 codes stand for: 0, 1, 2, 3, 4, 6, 8 and 12, and then their negatives.
static float16 doubled_levels(uchar16 codes) {
    char16 size = as_char16(codes & (uchar)7);
    size += max(size - (char)4, (char)0) + ((size == (char)7) & (char)2);
    return convert_float16(codes > (uchar)7 ? -size : size);
}

static float16 from_bfloat16(ushort16 bits) { return as_float16(convert_uint16(bits) << 16); }

// 32 values of any type. Floats have a scale of 1.
static block load_block(int type, const global uchar *from) {
    const global half *halves = (const global half *)from;
    const global ushort *shorts = (const global ushort *)from;
    const global float *singles = (const global float *)from;
    switch (type) {
    case TYPE_F32:
        return (block){vload16(0, singles), vload16(1, singles), 1.0f};
    case TYPE_F16:
        return (block){vload_half16(0, halves), vload_half16(1, halves), 1.0f};
    case TYPE_BF16:
        return (block){from_bfloat16(vload16(0, shorts)), from_bfloat16(vload16(1, shorts)), 1.0f};
    }
    if (type == MXFP4) {
        uchar16 codes = load_bytes(from + 1);
        uint exponent = *from; // halved to go with the levels, which makes the least two subnormal
        float scale = as_float(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
        return (block){doubled_levels(codes & (uchar)15), doubled_levels(codes >> 4), scale};
    }
    ushort scale_bits = from[0] | from[1] << 8; // a copy of a view may lie at an odd address
    float scale = vload_half(0, (const half *)&scale_bits);
    uchar16 codes = load_bytes(from + 2);
    if (type == Q4_0)
        return (block){convert_float16(codes & (uchar)15) - 8, convert_float16(codes >> 4) - 8,
                       scale};
    char16 second = as_char16(load_bytes(from + 18));
    return (block){convert_float16(as_char16(codes)), convert_float16(second), scale};
}

// For a float or a vector of them, whose bits are the unsigned `bits`.
#define NEAREST_BFLOAT16(bits) (((bits) + 0x7FFF + ((bits) >> 16 & 1)) >> 16)

// The block types of GGUF files. A block is a scale and then the codes of 32 values.
#pragma once
#include "floats.h"

enum block_type { Q8_0 = 3, Q4_0, MXFP4 }; // these follow the three float types of `enum type`
enum { BLOCK = 32, HALF = BLOCK / 2, LARGEST_BLOCK = 34 };

typedef int8_t vchars __attribute__((vector_size(VECTOR_BYTES)));

// Calls an inline function whose first parameter is the type, and gives each type its own code.
#define WITH_BLOCK_TYPE(type, function, ...)                                                       \
    ((type) == Q4_0   ? function(Q4_0, __VA_ARGS__)                                                \
     : (type) == Q8_0 ? function(Q8_0, __VA_ARGS__)                                                \
                      : function(MXFP4, __VA_ARGS__))

INLINE int block_bytes(enum block_type type) { return type == Q8_0 ? 34 : type == Q4_0 ? 18 : 17; }
INLINE int scale_bytes(enum block_type type) { return type == MXFP4 ? 1 : 2; }

// Whole numbers that 4-bit codes stand for. Those of MXFP4 are doubled: 0, 1, 2, 3, 4, 6, 8, 12.
INLINE vchars levels_of(enum block_type type, vbytes codes) {
    if (type == Q4_0) return (vchars)(codes - 8);
    vchars size = (vchars)(codes & 7), negative = (vchars)codes > 7;
    size += ((size > 4) & (size - 4)) + ((size == 7) & 2);
    return (size ^ negative) - negative;
}

// Half of what E8M0 exponents stand for, to go with the doubled levels. The least two are
// subnormal.
INLINE vfloat halved_powers(vint exponent) {
    return (vfloat)select_int(exponent < 2, (exponent + 1) << 21, (exponent - 1) << 23);
}

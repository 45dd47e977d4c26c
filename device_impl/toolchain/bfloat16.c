// The conversions of __bf16 that clang calls on processors without them. zig has none.
#include <stdint.h>

#define HELPER __attribute__((weak, visibility("hidden")))

enum { INFINITE = 0x7f800000, QUIET = 0x40 };

union single {
    float value;
    uint32_t bits;
};

union brain {
    __bf16 value;
    uint16_t bits;
};

HELPER float __extendbfsf2(__bf16 x) {
    return (union single){.bits = (uint32_t)(union brain){x}.bits << 16}.value;
}

HELPER __bf16 __truncsfbf2(float x) {
    uint32_t bits = (union single){x}.bits;
    if ((bits & INT32_MAX) > INFINITE) return (union brain){.bits = bits >> 16 | QUIET}.value;
    return (union brain){.bits = (bits + 0x7fff + (bits >> 16 & 1)) >> 16}.value;
}

// An inexact float is made odd, so that the second rounding cannot take it for a tie.
HELPER __bf16 __truncdfbf2(double x) {
    union single near = {x};
    if (x == x && near.value != x)
        near.bits = (near.bits - (__builtin_fabs(near.value) > __builtin_fabs(x))) | 1;
    return __truncsfbf2(near.value);
}

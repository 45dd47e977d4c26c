// For kernels that take only the float types.
#pragma once
#include "tensor.h"

// Calls an inline function whose first parameter is the type, and gives each type its own code.
#define WITH_FLOAT_TYPE(type, function, ...)                                                       \
    ((type) == F32   ? function(F32, __VA_ARGS__)                                                  \
     : (type) == F16 ? function(F16, __VA_ARGS__)                                                  \
                     : function(BF16, __VA_ARGS__))

INLINE float sum_of_lanes(vfloat v) {
    float sum = 0;
    EACH_OF(lane, LANES) sum += v[lane];
    return sum;
}

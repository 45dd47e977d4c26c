// An activation of each element.
#include "walk.h"
#include "reals.h"
#include "activation.h"

kernel void activate_each(const global element *src, global element *dst, activation function,
                          walk tensors) {
    const quantization none = {0};
    FOR_EACH_VECTOR(at, tensors) {
        floats x = to_real(load(src + at.first, at.count), none);
        store(from_real(activate(x, function), none), dst + at.dst, at.count);
    }
}

// A window that slides over an image.
#pragma once
#include "simd.h"

// In elements, whatever the layout.
struct strides {
    int64_t batch, channel, row, column;
};

// The window's way along one axis. `before` and `after` are the pads.
struct slide {
    int64_t size, positions, kernel, stride, dilation, before, after;
};

// The window at one position: taps `first` up to `end` lie inside the image.
struct taps {
    int64_t origin; // the cell under tap 0, which is negative in the padding
    int64_t first, end;
};

INLINE struct taps taps_at(struct slide s, int64_t position) {
    int64_t origin = position * s.stride - s.before;
    if (s.dilation == 1)
        return (struct taps){origin, max(-origin, 0), min(s.size - origin, s.kernel)};
    return (struct taps){origin, max(divide_up(-origin, s.dilation), 0),
                         min(divide_up(s.size - origin, s.dilation), s.kernel)};
}

// Not positive for a window that lies wholly in the padding.
INLINE int64_t taps_inside(struct taps taps) { return taps.end - taps.first; }

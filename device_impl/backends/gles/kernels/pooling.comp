#version 310 es
// MAX, AVG or L2 pooling. The variants differ in who visits which cells:
//
//   FIXED_SIZE     a square window whose loops the compiler can unroll
//   OPTIMIZED_3    four neighbouring 3x3 windows an invocation, which share their columns
//   COOPERATIVE    a whole work group for each large window
//   none of these  any window
//
// Every ivec2 is (vertical, horizontal).

#include "tensors.glsl"
#include "activation.glsl"
#include "pools.glsl"

#if defined(OPTIMIZED_3)

const int RUN = 4;
const int WIDEST_STRIDE = 3;
const int COLUMNS = (RUN - 1) * WIDEST_STRIDE + 3;

void main() {
    int at[RANK];
    int count = find_run(invocation_number(), RUN, at);
    if (count == 0) return;

    Window first = window_at(at);
    Pool columns[COLUMNS];
    for (int x = 0; x < (count - 1) * stride[1] + 3; ++x) {
        columns[x] = EMPTY;
        for (int y = 0; y < 3; ++y) {
            columns[x] = merged(columns[x], cell_or_empty(first, first.corner + ivec2(y, x)));
        }
    }

    int address = dst_address(at);
    uint bits[RUN];
    for (int i = 0; i < count; ++i, ++at[INNERMOST]) {
        int x = i * stride[1];
        bits[i] = finished(merged(merged(columns[x], columns[x + 1]), columns[x + 2]), at);
    }
    for (int i = 0; i + 1 < count; i += 2) store_pair(address + i, bits[i], bits[i + 1]);
    if (count % 2 == 1) store(address + count - 1, bits[count - 1]);
}

#elif defined(COOPERATIVE)

// llvmpipe allows an invocation 65,535 loop passes, so each pass takes several cells.
const int CELLS_IN_PASS = 16;

shared Pool shares[GROUP_SIZE];

void main() {
    int at[RANK];
    bool has_output = find_run(group_number(), 1, at) == 1;
    Window w = window_at(at);
    int cells = has_output ? w.real_size[0] * w.real_size[1] : 0;
    int member = int(gl_LocalInvocationIndex);

    Pool share = EMPTY;
    for (int start = member; start < cells; start += CELLS_IN_PASS * GROUP_SIZE) {
        for (int i = 0; i < CELLS_IN_PASS; ++i) {
            int number = start + i * GROUP_SIZE;
            if (number < cells) share = merged(share, real_cell(w, number));
        }
    }
    shares[member] = share;
    memoryBarrierShared();
    barrier();

    if (has_output && member == 0) {
        for (int other = 1; other < GROUP_SIZE; ++other) share = merged(share, shares[other]);
        store(dst_address(at), finished(share, at));
    }
}

#else

uint element(int at[RANK]) {
    Window w = window_at(at);
    Pool pool = EMPTY;
#ifdef FIXED_SIZE
    for (int y = 0; y < FIXED_SIZE; ++y) {
        for (int x = 0; x < FIXED_SIZE; ++x) {
            pool = merged(pool, cell_or_empty(w, w.corner + ivec2(y, x)));
        }
    }
#else
    for (int number = 0; number < w.real_size[0] * w.real_size[1]; ++number) {
        pool = merged(pool, real_cell(w, number));
    }
#endif
    return finished(pool, at);
}

#include "each_element.glsl"

#endif

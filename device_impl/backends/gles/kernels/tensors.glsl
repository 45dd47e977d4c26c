// Reads and writes strided tensors of F32 or packed F16, and declares the output, dst.
//
// Buffers are arrays of 32-bit words that hold PER_WORD elements each. Elements travel as bits,
// so that a copy keeps NaN payloads and subnormals. A position is an int[RANK], outermost axis
// first; strides and addresses count elements.

precision highp float;
precision highp int;

layout(local_size_x = GROUP_SIZE) in;

layout(std430, binding = 0) buffer Dst { uint dst[]; };
uniform int dst_shape[RANK];
uniform int dst_strides[RANK];
uniform int dst_start;

const int INNERMOST = RANK - 1;

#if PER_WORD == 1

#define LOAD_BITS(words, address) words[address]
float from_bits(uint bits) { return uintBitsToFloat(bits); }
uint to_bits(float value) { return floatBitsToUint(value); }

void store(int address, uint bits) { dst[address] = bits; }

void store_pair(int address, uint first, uint second) {
    dst[address] = first;
    dst[address + 1] = second;
}

#else

int shift_of(int address) { return 16 * (address & 1); }

#define LOAD_BITS(words, address) ((words[(address) >> 1] >> shift_of(address)) & 0xffffu)
float from_bits(uint bits) { return unpackHalf2x16(bits).x; }
uint to_bits(float value) { return packHalf2x16(vec2(value, 0.0)); }

// The word's other half belongs to another invocation, or to nobody. Atomics leave it alone.
void store(int address, uint bits) {
    atomicAnd(dst[address >> 1], ~(0xffffu << shift_of(address)));
    atomicOr(dst[address >> 1], bits << shift_of(address));
}

void store_pair(int address, uint first, uint second) {
    if (shift_of(address) == 0) {
        dst[address >> 1] = first | second << 16;
    } else {
        store(address, first);
        store(address + 1, second);
    }
}

#endif

#define LOAD(words, address) from_bits(LOAD_BITS(words, address))

int address_of(int at[RANK], int strides[RANK]) {
    int address = 0;
    for (int axis = 0; axis < RANK; ++axis) address += at[axis] * strides[axis];
    return address;
}

int dst_address(int at[RANK]) { return dst_start + address_of(at, dst_strides); }

// The grid is one long row of work groups, folded to stay within the device's limits.
int group_number() { return int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x); }
int invocation_number() { return group_number() * GROUP_SIZE + int(gl_LocalInvocationIndex); }

// Cuts the rows of dst into runs of `run` elements and finds where run `number` starts.
// Returns how many elements it has: fewer at the end of a row, and none past the last row.
int find_run(int number, int run, out int at[RANK]) {
    int runs_in_row = (dst_shape[INNERMOST] + run - 1) / run;
    at[INNERMOST] = number % runs_in_row * run;
    number /= runs_in_row;
    for (int axis = INNERMOST - 1; axis >= 0; --axis) {
        at[axis] = number % dst_shape[axis];
        number /= dst_shape[axis];
    }
    return number == 0 ? min(run, dst_shape[INNERMOST] - at[INNERMOST]) : 0;
}

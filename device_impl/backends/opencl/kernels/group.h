// Joins what the lanes of a work group have found. The kernel first defines the type `part`, and
// `part joined(part, part, int how)`.
#pragma once
#include "vectors.h"

// Two wide steps, since a tree of pairs would wait at a barrier on each of its levels.
#define JOINERS (GROUP_SIZE / 16)
#define GROUP_PARTS (GROUP_SIZE + JOINERS)

// Every work item gets the result. Each call needs GROUP_PARTS of local memory to itself.
static part of_group(const part *lanes, local part *parts, int how) {
    part own = lanes[0];
    for (int lane = 1; lane < LANES; lane++)
        own = joined(own, lanes[lane], how);
#if GROUP_SIZE > 1
    const int item = get_local_id(0);
    parts[item] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < JOINERS) {
        for (int i = JOINERS; i < GROUP_SIZE; i += JOINERS)
            own = joined(own, parts[item + i], how);
        parts[GROUP_SIZE + item] = own;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    own = parts[GROUP_SIZE];
    for (int i = 1; i < JOINERS; i++)
        own = joined(own, parts[GROUP_SIZE + i], how);
#endif
    return own;
}

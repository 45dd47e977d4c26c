"""Poisons the GPU's shared memory, which otherwise holds what the last kernel left there.

That is often the very value that a kernel forgot to write, so the mistake would not show.
"""

import numpy as np

from kernelproof.device_impl.backends.cuda.api import attribute, call, cu

# In PTX, so that torch's backend needs no compiler for it.
_FILL = b"""
.version 6.0
.target sm_50
.address_size 64
.extern .shared .align 4 .b8 memory[];
.visible .entry fill(.param .u32 word, .param .u32 size) {
    .reg .u32 %word, %size, %at, %step, %base, %address;
    .reg .pred %done;
    ld.param.u32 %word, [word];
    ld.param.u32 %size, [size];
    mov.u32 %base, memory;
    mov.u32 %at, %tid.x;
    mov.u32 %step, %ntid.x;
    shl.b32 %at, %at, 2;
    shl.b32 %step, %step, 2;
next:
    setp.ge.u32 %done, %at, %size;
    @%done ret;
    add.u32 %address, %base, %at;
    st.volatile.shared.u32 [%address], %word;
    add.u32 %at, %at, %step;
    bra next;
}
\0"""
_THREADS = 256
_BLOCKS_EACH = 4  # blocks are not assigned to multiprocessors, so each gets several chances
MOST_DYNAMIC = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES


class SharedMemory:
    def __init__(self) -> None:
        self.size = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._blocks = _BLOCKS_EACH * attribute("MULTIPROCESSOR_COUNT")
        self._fill = call(cu.cuModuleGetFunction, call(cu.cuModuleLoadData, _FILL), b"fill")
        call(cu.cuFuncSetAttribute, self._fill, MOST_DYNAMIC, self.size)

    def fill(self, byte: int) -> None:
        values = np.array([0x01010101 * byte, self.size], np.uint32)
        pointers = np.array([values.ctypes.data, values[1:].ctypes.data], np.uint64)
        shape = (self._blocks, 1, 1, _THREADS, 1, 1)
        call(cu.cuLaunchKernel, self._fill, *shape, self.size, 0, pointers.ctypes.data, 0)

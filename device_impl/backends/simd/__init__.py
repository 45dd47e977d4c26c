"""C, C++ and assembly kernels on the host's vector units, or on an emulated Arm or RISC-V core."""

from kernelproof.device_impl.backends import Backend
from kernelproof.device_impl.backends.simd.levels import SELECTORS, VECTOR_LENGTHS, beyond_processor

BACKEND = Backend(
    listed=("simd:avx2", "simd:avx512", "simd:neon", "simd:sve", "simd:sme", "simd:rvv"),
    selectors=SELECTORS,
    beyond_processor=beyond_processor,
    vector_lengths=VECTOR_LENGTHS,
)

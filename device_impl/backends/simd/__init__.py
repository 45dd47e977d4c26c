"""C and C++ kernels on the host's vector units, or on an emulated Arm core."""

from kernelproof.device_impl.backends import Backend
from kernelproof.device_impl.backends.simd.levels import beyond_processor

BACKEND = Backend(
    listed=("simd:avx2", "simd:avx512", "simd:neon"),
    selectors=("avx2", "avx512", "neon"),
    beyond_processor=beyond_processor,
)

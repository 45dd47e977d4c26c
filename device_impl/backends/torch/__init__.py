"""torch code, Triton kernels and CUDA extensions, working on torch views of the fenced memory."""

from kernelproof.device_impl.backends import Backend

BACKEND = Backend(
    listed=("torch:cpu", "torch:cuda"), selectors=("cpu", "cuda"), lacking_views=("reversed",)
)

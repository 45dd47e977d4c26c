"""CUDA C++, compiled by NVRTC and launched through NVIDIA's driver."""

from kernelproof.device_impl.backends import Backend
from kernelproof.device_impl.backends.cuda.tool import TOOLS, wrapper

BACKEND = Backend(listed=("cuda",), selectors=TOOLS, sanitizers=lambda _: TOOLS, wrapper=wrapper)

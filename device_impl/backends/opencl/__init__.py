"""OpenCL C through pyopencl: the system's drivers, an embedded PoCL, Intel's and Oclgrind."""

from kernelproof.device_impl.backends import Backend

BACKEND = Backend(
    listed=("opencl", "opencl:gpu", "opencl:embedded", "opencl:intel", "opencl:oclgrind"),
    sanitizers=lambda _selector: ("sanitizer",),
)

"""OpenCL C through pyopencl: the system's drivers, an embedded PoCL and the Oclgrind simulator."""

from kernelproof.device_impl.backends import Backend

BACKEND = Backend(listed=("opencl", "opencl:gpu", "opencl:embedded", "opencl:oclgrind"))

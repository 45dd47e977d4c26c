"""OpenGL ES 3.1 compute shaders, run headless through EGL on a vendor's driver or on Mesa."""

from kernelproof.device_impl.backends import Backend

BACKEND = Backend(listed=("gles",))

"""Any Python callable, working on numpy views of the fenced memory."""

from kernelproof.device_impl.backends import Backend

BACKEND = Backend(listed=("numpy",), selectors=())

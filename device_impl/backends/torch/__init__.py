"""torch code, Triton kernels and CUDA extensions, working on torch views of the fenced memory."""

from kernelproof.device_impl.backends import Backend
from kernelproof.device_impl.backends.cuda.tool import TOOLS, wrapper

_CHECKERS = tuple(f"cuda:{tool}" for tool in TOOLS)

BACKEND = Backend(
    listed=("torch:cpu", "torch:cuda"),
    selectors=("cpu", "cuda", *_CHECKERS),
    lacking_views=("reversed",),
    sanitizers=lambda selector: _CHECKERS if selector.startswith("cuda") else (),
    wrapper=wrapper,
)

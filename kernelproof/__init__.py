"""kernelproof checks ML compute kernels against a numpy reference and a torch oracle."""

from importlib import import_module
from typing import Any

# Names are imported on first use, so that `import kernelproof` costs next to nothing.
_EXPORTS = {
    "constraints": ["ANY"],
    "cases": ["Case"],
    "dtypes": ["DType"],
    "errors": [
        *("InvalidConfiguration", "KernelFailure", "Unavailable", "Unsupported", "UsageError"),
        "require",
    ],
    "outcomes": ["Outcome"],
    "tensors": ["Tensor", "TensorInfo", "TensorSpec"],
    "ops.activation": ["Activation"],
    "ops.base": ["Op"],
    "ops.concatenate": ["Concatenate"],
    "ops.conv2d": ["Conv2d"],
    "ops.depthwise_im2col": ["DepthwiseIm2Col"],
    "ops.dequantize": ["Dequantize"],
    "ops.elementwise": ["Elementwise"],
    "ops.im2col": ["Im2Col"],
    "ops.matmul": ["MatMul"],
    "ops.pooling": ["Pooling"],
    "ops.quantize": ["Quantize"],
    "ops.softmax": ["Softmax"],
    "device_impl.declaration": ["kernel"],
    "fixtures.combinators": ["axis", "chain", "pairwise", "product", "zip"],
    "fixtures.values": ["value_generator"],
    "validation.catalogue": ["register_dataset"],
    "device_impl.launch": ["Source"],
    "validation.api": ["check"],
    "reference.calculator": ["Calculator"],
    "reference.interval": ["Interval"],
    "validation.record": ["define_op"],
    "validation.running": ["run"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

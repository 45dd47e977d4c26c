from typing import Any

import numpy as np

from kernelproof.validation.bench.peers.onnx_runtime import MICROSOFT, Graph


def _window(op: Any) -> dict[str, Any]:
    pads = [op.pad.top, op.pad.left, op.pad.bottom, op.pad.right]
    return {
        "kernel_shape": op.kernel,
        "strides": op.stride,
        "pads": pads,
        "ceil_mode": op.ceil_mode,
    }


def _pool(g: Graph) -> str | None:
    op, nhwc = g.op, g.op.layout == "NHWC"
    if op.kind == "l2":
        return None
    (x,) = g.reals()
    x = g.node("Transpose", x, perm=[0, 3, 1, 2]) if nhwc else x
    kind = "MaxPool" if op.kind == "max" else "AveragePool"
    counting = {"count_include_pad": not op.exclude_padding} if op.kind == "avg" else {}
    y = g.node(kind, x, **_window(op), **counting) if op.kernel else g.node(f"Global{kind}", x)
    return g.stored(g.node("Transpose", y, perm=[0, 2, 3, 1]) if nhwc else y)


def _nhwc_max_pool(g: Graph) -> str | None:
    fits = g.quantized and g.op.kernel and (g.op.kind, g.op.layout) == ("max", "NHWC")
    return g.node("NhwcMaxPool", *g.inputs, domain=MICROSOFT, **_window(g.op)) if fits else None


def _reduction(g: Graph) -> str | None:
    if g.op.kernel or g.op.kind == "l2":
        return None
    axes = np.array([g.op.layout.index("H"), g.op.layout.index("W")])
    return g.stored(g.node("ReduceMax" if g.op.kind == "max" else "ReduceMean", *g.reals(), axes))


FORMULATIONS = {"standard pool": _pool, "NhwcMaxPool": _nhwc_max_pool, "reduction": _reduction}

import numpy as np

from kernelproof.validation.bench.peers.onnx_runtime import Graph


def _reduce(g: Graph) -> str | None:
    op, keepdims = g.op, int(g.op.keepdims)
    if not op.gives_indices:
        axes = np.array([op.axis], np.int64)
        return g.stored(g.node(f"Reduce{op.kind.title()}", *g.reals(), axes, keepdims=keepdims))
    kind = "ArgMax" if op.kind == "argmax" else "ArgMin"
    return g.node(kind, *g.inputs, axis=op.axis, keepdims=keepdims)


FORMULATIONS = {"one operator": _reduce}

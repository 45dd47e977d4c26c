from functools import partial

import numpy as np

from kernelproof.validation.bench.peers.onnx_runtime import Graph
from kernelproof.validation.bench.peers.torch_ops.patches import patch_index


def _gather(g: Graph, kind: str) -> str | None:
    op, spec = g.op, g.case.inputs[0]
    margins = np.zeros((2, 4), np.int64)
    margins[:, op.layout.index("H")], margins[:, op.layout.index("W")] = op.pad[:2], op.pad[2:]
    image = g.node("Pad", *g.inputs, margins.ravel(), np.array(spec.zero_point, spec.dtype.storage))
    shape, index = patch_index(op, tuple(np.add(spec.shape, margins.sum(axis=0))))
    index = index.astype(np.int32)
    if kind == "GatherElements":
        if shape[2] > 1:
            return None
        shape, index = shape[:2], np.tile(index, (shape[0], 1))
    rows = g.node(kind, g.node("Reshape", image, np.array(shape)), index, axis=1)
    return g.node("Reshape", rows, np.array(g.case.outputs[0].shape))


FORMULATIONS = {
    f"Pad, {kind}": partial(_gather, kind=kind) for kind in ("Gather", "GatherElements")
}

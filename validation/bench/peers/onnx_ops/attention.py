import numpy as np

from kernelproof.validation.bench.peers.onnx_runtime import Graph


def _products_and_softmax(g: Graph) -> str | None:
    if g.op.softcap or len(g.inputs) > 3:
        return None
    (b, h, s, d), (_, groups, t, e) = (spec.shape for spec in g.case.inputs[::2])
    (q, k, v), dtype = g.inputs, g.case.dtype.storage
    q = g.node("Reshape", q, np.array([b, groups, -1, d]))
    scores = g.node("MatMul", q, g.node("Transpose", k, perm=[0, 1, 3, 2]))
    scores = g.node("Mul", scores, np.array(g.op.scale_for(d), dtype))
    if not (seen := g.op.visible(s, t)).all():
        bias = np.where(np.tile(seen, (h // groups, 1)), 0, -np.inf)
        scores = g.node("Add", scores, bias.astype(dtype))
    return g.node("Reshape", g.node("MatMul", g.node("Softmax", scores), v), np.array([b, h, s, e]))


FORMULATIONS = {"Softmax between two MatMuls": _products_and_softmax}

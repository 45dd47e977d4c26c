from kernelproof.validation.bench.peers.onnx_runtime import Graph


def _norm(g: Graph) -> str | None:
    kind = "LayerNormalization" if g.op.kind == "layer" else "SimplifiedLayerNormalization"
    takes = (2, 3) if g.op.kind == "layer" else (2,)
    return g.node(kind, *g.inputs, epsilon=g.op.epsilon) if len(g.inputs) in takes else None


FORMULATIONS = {"LayerNormalization": _norm}

from kernelproof.validation.bench.peers.onnx_runtime import Graph


def _softmax(g: Graph) -> str | None:
    return g.stored(g.node("Softmax", *g.reals(), axis=g.op.axis))


FORMULATIONS = {"Softmax": _softmax}

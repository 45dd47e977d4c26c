from kernelproof.validation.bench.peers.onnx_runtime import Graph


def _gather(g: Graph) -> str:
    return g.node("Gather", *g.inputs, axis=g.op.axis)


FORMULATIONS = {"Gather": _gather}

from kernelproof.validation.bench.peers.onnx_runtime import Graph


def _activation(g: Graph) -> str | None:
    (x,) = g.reals()
    if str(g.op.activation) == "swish(1)" and not g.quantized:
        return g.node("Mul", x, g.node("Sigmoid", x))  # the optimiser fuses these
    return g.stored(x)


FORMULATIONS = {"one operator": _activation}

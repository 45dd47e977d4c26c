from kernelproof.validation.bench.peers.onnx_runtime import MICROSOFT, Graph, quantization


def _concat(g: Graph) -> str | None:
    return g.stored(g.node("Concat", *g.reals(), axis=g.op.axis))


def _qlinear_concat(g: Graph) -> str | None:
    if not g.quantized:
        return None
    operands = *quantization(g.case.outputs[0]), *g.with_quantization()
    return g.node("QLinearConcat", *operands, axis=g.op.axis, domain=MICROSOFT)


FORMULATIONS = {"Concat": _concat, "QLinearConcat": _qlinear_concat}

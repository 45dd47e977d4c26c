from kernelproof.validation.bench.peers.onnx_runtime import MICROSOFT, Graph, quantization

_BINARY = {"power": "Pow", "prelu": "PRelu"}


def _binary(g: Graph) -> str | None:
    return g.stored(g.node(_BINARY.get(g.op.kind, g.op.kind.title()), *g.reals()))


def _qlinear_binary(g: Graph) -> str | None:
    if not g.quantized or g.op.activation:
        return None
    operands = *g.with_quantization(), *quantization(g.case.outputs[0])
    return g.node(f"QLinear{g.op.kind.title()}", *operands, domain=MICROSOFT)


FORMULATIONS = {"standard operators": _binary, "QLinear operator": _qlinear_binary}

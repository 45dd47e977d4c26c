from kernelproof.validation.bench.peers.onnx_runtime import Graph


def _matmul(g: Graph) -> str | None:
    a, b, *bias = g.reals()
    product = g.node("MatMul", a, b)
    return g.stored(g.node("Add", product, *bias) if bias else product)


FORMULATIONS = {"MatMul": _matmul}

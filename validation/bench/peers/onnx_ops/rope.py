import numpy as np

from kernelproof.validation.bench.peers.onnx_runtime import MICROSOFT, Graph


def _rotary_embedding(g: Graph) -> str | None:
    (_, h, _, _), (_, r) = (spec.shape for spec in g.case.inputs[:2])
    x, *tables = g.inputs
    first_position = np.zeros(1, np.int64)
    options = {"interleaved": int(g.op.interleaved), "rotary_embedding_dim": 2 * r, "num_heads": h}
    return g.node("RotaryEmbedding", x, first_position, *tables, domain=MICROSOFT, **options)


FORMULATIONS = {"RotaryEmbedding": _rotary_embedding}

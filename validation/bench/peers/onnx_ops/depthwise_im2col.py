from kernelproof.validation.bench.peers.onnx_ops.im2col import FORMULATIONS

__all__ = ["FORMULATIONS"]

from kernelproof.validation.bench.peers.torch_ops.im2col import EAGER, plain

__all__ = ["EAGER", "plain"]

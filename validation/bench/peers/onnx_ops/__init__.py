"""Each op as ONNX Runtime computes it, in the `FORMULATIONS` of its module."""

"""`kernelproof bench`: times checked kernels beside a copy and the fastest peers."""

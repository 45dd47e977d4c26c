"""The built-in compute shaders with their adapters. One module and one .comp file an op."""

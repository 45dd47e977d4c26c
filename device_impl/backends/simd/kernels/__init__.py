"""The built-in SIMD kernels: NAME.py is the adapter of NAME.c."""

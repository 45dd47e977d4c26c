"""Scores rules for comparing a kernel with a torch reference, on right and on wrong kernels."""

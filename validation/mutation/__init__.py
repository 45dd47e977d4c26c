"""Measures what a tier can catch, by running it on kernels with small faults put in."""

"""Kernels with many builds or configurations, and runs with too little time for all their cases."""

"""Kernel declarations, fenced memory, the worker process, and one folder for each backend."""

"""The built-in OpenCL kernels: for each op, an adapter and the sources that it launches."""

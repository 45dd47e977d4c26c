"""The built-in kernels. The plugin collects them as it would from any user's test file."""

from kernelproof.device_impl.runtime.loading import built_in_kernels

globals().update({kernel.name: kernel for kernel in built_in_kernels()})

"""One kernel on one case: prepare the inputs, execute the kernel, judge its outputs."""

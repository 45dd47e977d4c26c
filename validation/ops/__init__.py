"""One file an op, binding its reference, oracle and cases into a record."""

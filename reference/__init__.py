"""numpy references. Each gives an op's exact result and the interval of legal results."""

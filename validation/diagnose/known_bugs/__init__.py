"""Wrong definitions of ops. One that reproduces a kernel's output names the likely cause.

An op's module sets `KNOWN_BUGS`, the argument of `define_op` of that name. Those in `numeric` are
tried for every op.
"""

"""Wrong definitions of ops. One that reproduces a kernel's output names the likely cause.

Rivals are kept by the words that follow "a definition that". Each is a function of a `Trial`. It
gives the first output as `Expected` or a list of variants, False where the kernel's output rules it
out, or None where it does not apply.
"""

"""The reference of each built-in op, in the file of its name."""

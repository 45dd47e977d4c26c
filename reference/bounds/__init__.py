"""Interval arithmetic that tells how far a right kernel may be from the exact result."""

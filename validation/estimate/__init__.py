"""Estimates how far a right kernel may be from a reference that is made of torch operations.

The reference runs once, and its ATen operations are recorded on a tape (`recording`). The tape is
replayed in float64, exactly and with random rounding errors (`replaying`, `noise`, `rules/`). The
spread of the results gives each element's limits (`spread`, `limits`).
"""

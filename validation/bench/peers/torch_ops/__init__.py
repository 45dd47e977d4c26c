"""Each op as torch computes it. An op that has no module here is timed through its oracle.

`plain(case)` gives, by title, functions without side effects, for eager mode and the compiler.
`EAGER` holds the faster ways around them. Where `has_leaner(case)`, only those are timed.
"""

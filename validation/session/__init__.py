"""A run: its options, its plan, its results and its verdict."""

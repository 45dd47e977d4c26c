"""Runs cases, judges and explains the results, and reports them."""

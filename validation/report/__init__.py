"""Stored runs, what changed between them, and the reports made from both."""

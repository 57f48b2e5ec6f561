"""Benchmarks of Joiner in the sandbox, one to a module."""

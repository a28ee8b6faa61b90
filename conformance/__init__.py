"""Runs the W3C's SCXML 1.0 Implementation Report tests: `python -m conformance --help`."""

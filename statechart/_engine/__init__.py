"""The deterministic engine: chart + snapshot + event + time -> new snapshot + messages.

It reads no clock, draws no randomness of its own, starts no thread and does no I/O.
"""

"""Data sets: writing them, reading them, and the order of their batches."""

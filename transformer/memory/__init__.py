"""A translation memory: its entries, their lookup, and the form in which a model reads them.

Nothing here imports torch. Training with a memory is in `tasks/memory/`.
"""

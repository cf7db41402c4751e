"""The networks, their batches and losses, and the model file. `interface.py` is the way in."""

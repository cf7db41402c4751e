"""Training on packed passes: the fast path of a GPU, which a CPU can run too."""

"""One update: which batches it has, summing their gradients over the ranks, and when to step."""

"""Training with a translation memory: the model that reads matches, and the retriever."""

"""A translation memory: its entries, and finding those that resemble a line."""

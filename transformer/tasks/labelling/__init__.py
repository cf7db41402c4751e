"""Classifying, tagging and extracting answers, from reading examples to `Labeller`."""

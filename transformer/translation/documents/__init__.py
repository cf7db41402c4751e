"""Filling in what a file has left untranslated, and changing nothing else in it."""

"""XLIFF documents: editing them, filling them in, and keeping what has been reviewed."""

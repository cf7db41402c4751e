"""gettext catalogues: editing them, filling them in, and keeping what has been reviewed."""

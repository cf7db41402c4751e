"""Reading text as people have it, and turning it into ids and back."""

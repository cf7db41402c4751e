"""Turning text into ids and back."""

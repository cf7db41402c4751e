"""Hugging Face models, behind the interfaces that training and search use."""

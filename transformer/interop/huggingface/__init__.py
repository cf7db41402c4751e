"""Hugging Face encoder-decoders, behind the interfaces that training and search use."""

"""`transformer.evaluate`: running systems on a test set, scoring them and comparing them."""

"""From lines of text to their translations, around an engine that knows only token ids.

`translator` is the public face, and `pipeline` the work of one call. That cuts each line into
segments (`segments`), hides what must be kept from the model (`protection`), asks the engine
(`requests`), and puts the results together (`results`). Only `loading` and `retrieving` need torch.
"""

# `tiny`, with the gradient's direction deciding the size of each update.
extends: tiny
gate:
  enabled: true
  reference_tokens: 1900
train:
  batch_tokens: 256
  update_tokens: 25000  # now a cap

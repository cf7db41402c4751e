# A dual encoder that finds target sentences for a source, for memory.retriever.
extends: tiny
model:
  kind: retriever
  encoder_layers: 2
optim:
  lr: 0.008
train:
  batch_tokens: 2048  # the other pairs of a batch are the wrong answers
  update_tokens: 1  # counts pairs; any batch is an update
  default_epochs: 5
  ema_decay: 0.0
validation:
  metric: accuracy

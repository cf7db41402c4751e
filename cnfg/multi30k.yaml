# Multi30k in the least time, on data prepared with --vocab-size 5000. See docs/benchmarks.md.
extends: tiny
model:
  decoder_layers: 2
  dropout: 0.15
  source_word_dropout: 0.05
  target_word_dropout: 0.1
optim:
  decay_share: 0.8
train:
  max_epochs: 14
  validate_every: 400
  ema_decay: 0.995
validation:
  tokenize: none

# Multi30k in the least time, on data prepared with --vocab-size 7000.
extends: tiny
precision: fastest
model:
  dropout: 0.2
  source_word_dropout: 0.1
optim:
  lr: 0.012
  weight_decay: 0.12
train:
  batch_tokens: 1024
  update_tokens: 1500  # two batches
  max_epochs: 24
  validate_every: 910
  ema_decay: 0.997
  compile: false  # on a GPU it would save 8% of a minute, and take most of another
validation:
  tokenize: none
decode:
  length_penalty: 1.8

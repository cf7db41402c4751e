# Multi30k in the least time, on data prepared with --separate-vocabs --vocab-size 5000.
extends: tiny
model:
  dropout: 0.2
optim:
  lr: 0.012
  weight_decay: 0.08
train:
  max_epochs: 16
  ema_decay: 0.997
validation:
  tokenize: none
decode:
  length_penalty: 1.8

# The Transformer "big" shape.
extends: base
model:
  dim: 1024
  ffn_dim: 4096
  heads: 16
  dropout: 0.3
optim:
  lr: 0.0007
train:
  max_updates: 300000

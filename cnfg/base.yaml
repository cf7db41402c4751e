# The Transformer "base" shape, for millions of pairs on GPUs.
extends: tiny
model:
  dim: 512
  ffn_dim: 2048
  heads: 8
  encoder_layers: 6
  decoder_layers: 6
optim:
  lr: 0.001
  warmup: 2000
train:
  batch_tokens: 4096
  update_tokens: 25000
  max_updates: 100000
  validate_every: 2000
  ema_decay: 0.999

# For `h5nmt demo`: small enough to learn its generated phrases in seconds.
extends: tiny
model:
  dim: 64
  ffn_dim: 128
  encoder_layers: 2
  decoder_layers: 2
  dropout: 0.05
optim:
  lr: 0.01
  warmup: 30
train:
  update_tokens: 900
  max_updates: 500
  ema_decay: 0.9

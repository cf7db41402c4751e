# For corpora of some ten thousand pairs, and fast on a CPU.
model:
  dim: 128
  ffn_dim: 256
  heads: 4
  encoder_layers: 4
  decoder_layers: 4
  positions: rotary
  dropout: 0.1
optim:
  name: muon
  lr: 0.016
  warmup: 100
  schedule: linear
  weight_decay: 0.05
train:
  update_tokens: 1900  # four batches of the default 512 tokens
  ema_decay: 0.99

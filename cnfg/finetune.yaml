# For `train.init_from`, which gives the shape, dropout and decoding: small steps for a few epochs.
optim:
  name: adamw
  lr: 0.0005
  warmup: 0.05
  schedule: linear
  decay_share: 1.0
  weight_decay: 0.01
train:
  update_tokens: 1000
  default_epochs: 3

# The defaults and presets of the first release, whose states do not record what they inherited.
# Never edit this file: it is how such a state is told from one with other settings.
defaults: {seed: 1, device: auto, precision: auto, threads: null, deterministic: false, model.dropout: 0.1,
    model.embedding_dropout: null, model.attention_dropout: 0.0, model.activation_dropout: 0.0, model.source_word_dropout: 0.0,
    model.target_word_dropout: 0.0, model.dim: 128, model.ffn_dim: 256, model.heads: 4, model.encoder_layers: 4,
    model.decoder_layers: 4, model.norm: pre, model.activation: relu, model.positions: sinusoidal,
    model.tie_embeddings: all, model.chain_sources: false, optim.name: adamw, optim.lr: 0.001, optim.warmup: 200.0,
    optim.schedule: linear, optim.decay_share: 0.6, optim.weight_decay: 0.0, optim.betas: [0.9, 0.98],
    optim.eps: 1.0e-08, optim.momentum: null, optim.amsgrad: false, optim.clip_norm: 1.0, optim.lr_multipliers: {},
    optim.freeze: [], train.batch_tokens: null, train.update_tokens: 1900, train.max_updates: null,
    train.max_epochs: null, train.max_minutes: null, train.default_epochs: 20, train.label_smoothing: 0.1,
    train.ema_decay: 0.0, train.corpus_weights: null, train.corpus_temperature: null, train.init_from: null,
    train.log_every: 1, train.validate_every: null, train.save_every: null, train.save_minutes: 3.0,
    train.keep_states: 3, train.keep_last: 0, train.keep_best: 0, train.max_skips: 20, train.tensorboard: false,
    train.compile: false, train.checkpoint_activations: false, gate.enabled: false, gate.alpha: 1.1,
    gate.patience: 3, gate.max_angle: 81.81818181818181, gate.half_life: 50.0, gate.max_discards: 100,
    validation.metric: bleu, validation.patience: null, validation.beam: 1, validation.tokenize: null,
    decode.beam: 5, decode.length_penalty: 1.0, decode.min_length: 0, decode.max_length: null, decode.max_length_ratio: 2.0,
    decode.no_repeat_ngram: 0}
ape: {model.positions: rotary, model.chain_sources: true, optim.name: muon, optim.lr: 0.016, optim.warmup: 100.0,
    optim.weight_decay: 0.05, train.ema_decay: 0.99}
base: {model.dim: 512, model.ffn_dim: 2048, model.heads: 8, model.encoder_layers: 6, model.decoder_layers: 6,
    model.positions: rotary, optim.name: muon, optim.warmup: 2000.0, optim.weight_decay: 0.05, train.batch_tokens: 4096,
    train.update_tokens: 25000, train.max_updates: 100000, train.ema_decay: 0.999, train.validate_every: 2000}
big: {model.dropout: 0.3, model.dim: 1024, model.ffn_dim: 4096, model.heads: 16, model.encoder_layers: 6,
    model.decoder_layers: 6, model.positions: rotary, optim.name: muon, optim.lr: 0.0007, optim.warmup: 2000.0,
    optim.weight_decay: 0.05, train.batch_tokens: 4096, train.update_tokens: 25000, train.max_updates: 300000,
    train.ema_decay: 0.999, train.validate_every: 2000}
demo: {model.dropout: 0.05, model.dim: 64, model.ffn_dim: 128, model.encoder_layers: 2, model.decoder_layers: 2,
    model.positions: rotary, optim.name: muon, optim.lr: 0.01, optim.warmup: 30.0, optim.weight_decay: 0.05,
    train.update_tokens: 900, train.max_updates: 500, train.ema_decay: 0.9}
dynamic: {model.positions: rotary, optim.name: muon, optim.lr: 0.016, optim.warmup: 100.0, optim.weight_decay: 0.05,
    train.batch_tokens: 256, train.update_tokens: 25000, train.ema_decay: 0.99, gate.enabled: true}
finetune: {optim.lr: 0.0005, optim.warmup: 0.05, optim.decay_share: 1.0, optim.weight_decay: 0.01,
    train.update_tokens: 1000, train.default_epochs: 3}
multi30k: {precision: fastest, model.dropout: 0.2, model.source_word_dropout: 0.1, model.positions: rotary,
    optim.name: muon, optim.lr: 0.012, optim.warmup: 100.0, optim.weight_decay: 0.12, train.batch_tokens: 1024,
    train.update_tokens: 1500, train.max_epochs: 24, train.ema_decay: 0.997, train.validate_every: 910,
    validation.tokenize: none, decode.length_penalty: 1.8}
tiny: {model.positions: rotary, optim.name: muon, optim.lr: 0.016, optim.warmup: 100.0, optim.weight_decay: 0.05,
    train.ema_decay: 0.99}

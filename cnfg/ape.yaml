# Automatic post-editing: the sources are the original and a draft translation.
extends: tiny
model:
  chain_sources: true

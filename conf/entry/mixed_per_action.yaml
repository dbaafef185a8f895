# @package _global_
# An LRU for the predictions, and a GRU for the RL loss.
defaults:
  - lru_per_action
  - override /aux_topology: mixed

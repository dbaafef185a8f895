# @package _global_
# An LRU for the predictions, as in lru_per_action, and a GRU for the RL loss.
defaults:
  - override /representation: lru
  - override /aux_topology: mixed
  - override /aux_task: per_action

representation:
  min_radius: 0.9
  max_phase: 3.14

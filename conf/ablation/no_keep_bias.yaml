# @package _global_
# GRU with the usual start, where every unit forgets half of its state at each step.
defaults:
  - /method: gru

representation:
  label: GRU-NoKeepBias
  keep_bias: 0.0

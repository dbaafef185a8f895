# @package _global_
# One GRU as wide as CRAux's two, and no auxiliary task.
defaults:
  - /method: gru

representation:
  label: WideGRU
  width: 128

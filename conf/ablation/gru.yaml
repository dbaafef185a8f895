# @package _global_
# The paper's baseline, to compare with.
defaults:
  - /method: gru

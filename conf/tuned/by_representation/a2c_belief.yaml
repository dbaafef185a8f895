# @package _global_
optimizer:
  lr: 0.008  # each state has its own weights, which see only a few of the updates

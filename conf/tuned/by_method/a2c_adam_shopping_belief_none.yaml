# @package _global_
# Chosen by crax-tune. `make tune` writes this file.
optimizer:
  lr: 0.0039
learner:
  gae_lambda: 0.86
  value_weight: 0.94
  entropy_weight: 0.37
  entropy_decay_share: 0.31

# @package _global_
# Chosen by crax-tune. `make tune` writes this file.
optimizer:
  lr: 0.0033
learner:
  gae_lambda: 0.94
  value_weight: 0.87
  entropy_weight: 0.41
  entropy_decay_share: 0.44

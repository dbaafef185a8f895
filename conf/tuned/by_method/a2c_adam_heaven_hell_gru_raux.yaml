# @package _global_
# Chosen by crax-tune. `make tune` writes this file.
optimizer:
  lr: 0.0046
  aux_lr: 0.011
learner:
  gae_lambda: 0.96
  value_weight: 1.1
  entropy_weight: 0.026
  entropy_decay_share: 0.39

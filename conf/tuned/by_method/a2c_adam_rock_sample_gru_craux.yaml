# @package _global_
# Chosen by crax-tune. `make tune` writes this file.
optimizer:
  lr: 0.0053
  aux_lr: 0.011
learner:
  gae_lambda: 0.48
  value_weight: 0.33
  entropy_weight: 0.69
  entropy_decay_share: 0.37

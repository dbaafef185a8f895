# @package _global_
# Chosen by crax-tune. `make tune` writes this file.
optimizer:
  lr: 0.0043
  aux_lr: 0.014
learner:
  gae_lambda: 0.92
  value_weight: 1.4
  entropy_weight: 0.51
  entropy_decay_share: 0.34

# @package _global_
# From crax-tune, through experiments/tuning/adopt.py, which writes this file.
optimizer:
  lr: 0.0046
  aux_lr: 0.011
learner:
  gae_lambda: 0.96
  value_weight: 1.1
  entropy_weight: 0.026
  entropy_decay_share: 0.39

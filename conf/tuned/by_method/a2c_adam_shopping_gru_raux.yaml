# @package _global_
# From crax-tune, through experiments/tuning/adopt.py, which writes this file.
optimizer:
  lr: 0.006
  aux_lr: 0.016
learner:
  gae_lambda: 0.87
  value_weight: 0.48
  entropy_weight: 0.61
  entropy_decay_share: 0.32

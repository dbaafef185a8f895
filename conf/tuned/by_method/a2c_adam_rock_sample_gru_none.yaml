# @package _global_
# From crax-tune, through experiments/tuning/adopt.py, which writes this file.
optimizer:
  lr: 0.0031
learner:
  gae_lambda: 0.47
  value_weight: 0.71
  entropy_weight: 0.71
  entropy_decay_share: 0.5

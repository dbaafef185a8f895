# @package _global_
# From crax-tune, through experiments/tuning/adopt.py, which writes this file.
optimizer:
  lr: 0.0025
learner:
  gae_lambda: 0.96
  value_weight: 0.52
  entropy_weight: 0.035
  entropy_decay_share: 0.53

# @package _global_
# From crax-tune, through experiments/tuning/adopt.py, which writes this file.
optimizer:
  lr: 0.0065
  aux_lr: 0.013
learner:
  gae_lambda: 0.51
  value_weight: 0.4
  entropy_weight: 0.72
  entropy_decay_share: 0.4

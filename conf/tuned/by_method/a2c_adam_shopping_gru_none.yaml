# @package _global_
# From crax-tune, through experiments/tuning/adopt.py, which writes this file.
# Its REPAIRS overrule the search here.
optimizer:
  lr: 0.0025
learner:
  gae_lambda: 0.95
  value_weight: 0.52
  entropy_weight: 0.54
  entropy_decay_share: 0.47

# @package _global_
# From crax-tune, through experiments/tuning/adopt.py, which writes this file.
# Its REPAIRS overrule the search here.
optimizer:
  lr: 0.0043
  aux_lr: 0.014
  late_lr_factor: 0.25
  late_from: 0.3
learner:
  gae_lambda: 0.92
  value_weight: 1.4
  entropy_weight: 0.51
  entropy_decay_share: 0.34

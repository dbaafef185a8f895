# @package _global_
# From crax-tune, through experiments/tuning/adopt.py, which writes this file.
optimizer:
  lr: '${by_memory:{1: 0.0033, 2: 0.0033, 4: 0.0033}}'
learner:
  gae_lambda: '${by_memory:{1: 0.95, 2: 0.95, 4: 0.95}}'
  value_weight: '${by_memory:{1: 0.87, 2: 0.87, 4: 0.87}}'
  entropy_weight: '${by_memory:{1: 0.017, 2: 0.017, 4: 0.017}}'
  entropy_decay_share: '${by_memory:{1: 0.49, 2: 0.49, 4: 0.49}}'

# @package _global_
# From crax-tune, through experiments/tuning/adopt.py, which writes this file.
optimizer:
  lr: '${by_memory:{1: 0.0023, 2: 0.0035, 4: 0.0043}}'
learner:
  gae_lambda: '${by_memory:{1: 0.2, 2: 0.32, 4: 0.43}}'
  value_weight: '${by_memory:{1: 0.41, 2: 1.4, 4: 1.4}}'
  entropy_weight: '${by_memory:{1: 0.63, 2: 0.95, 4: 0.8}}'
  entropy_decay_share: '${by_memory:{1: 0.53, 2: 0.46, 4: 0.39}}'

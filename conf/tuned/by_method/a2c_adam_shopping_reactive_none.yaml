# @package _global_
# From crax-tune, through experiments/tuning/adopt.py, which writes this file.
optimizer:
  lr: '${by_memory:{1: 0.0046, 2: 0.0063, 4: 0.0031}}'
learner:
  gae_lambda: '${by_memory:{1: 0.95, 2: 0.88, 4: 0.92}}'
  value_weight: '${by_memory:{1: 1.1, 2: 0.59, 4: 0.71}}'
  entropy_weight: '${by_memory:{1: 0.49, 2: 0.57, 4: 0.45}}'
  entropy_decay_share: '${by_memory:{1: 0.37, 2: 0.39, 4: 0.49}}'

# @package _global_
# From crax-tune, through experiments/tuning/adopt.py, which writes this file.
optimizer:
  lr: '${by_memory:{24: 0.0018}}'
  aux_lr: '${by_memory:{24: 0.0041}}'

# @package _global_
# For a run whose length is settled beforehand. It explores for longer, and ends with none left.
defaults:
  - override /optimizer: soap

learner:
  final_heat: 1.0e-5
  final_barrier_weight: 0.0

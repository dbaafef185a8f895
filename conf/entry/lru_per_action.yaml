# @package _global_
# The same with LRUs, whose units start slow, and turn at every speed. That keeps the order of past steps.
defaults:
  - override /representation: lru
  - override /aux_topology: craux
  - override /aux_task: per_action

representation:
  min_radius: 0.9
  max_phase: 3.14

# @package _global_
defaults:
  - override /representation: belief
  - override /aux_topology: none

tuned:
  method: true_belief

# @package _global_
defaults:
  - override /representation: gru
  - override /aux_topology: none

tuned:
  method: gru

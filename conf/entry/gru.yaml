# @package _global_
# The RL loss alone.
defaults:
  - override /representation: gru
  - override /aux_topology: none

# @package _global_
# CRAux's two GRUs without the auxiliary loss.
defaults:
  - /method: gru
  - override /aux_topology: twin

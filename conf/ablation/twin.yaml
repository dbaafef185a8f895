# @package _global_
# CRAux's two GRUs without the auxiliary loss, with the settings tuned for GRU.
defaults:
  - /method: gru
  - /tuned: paper
  - override /aux_topology: twin

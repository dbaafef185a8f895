# @package _global_
# CRAux without its RL encoder.
defaults:
  - /method: gru_craux
  - override /aux_topology: aux_only

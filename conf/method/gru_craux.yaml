# @package _global_
defaults:
  - override /representation: gru
  - override /aux_topology: craux

tuned:
  method: gru_craux

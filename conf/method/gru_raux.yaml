# @package _global_
defaults:
  - override /representation: gru
  - override /aux_topology: raux

tuned:
  method: gru_raux

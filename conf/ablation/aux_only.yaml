# @package _global_
# CRAux without its RL encoder, with the settings tuned for CRAux.
defaults:
  - /method: gru_craux
  - /tuned: paper
  - override /aux_topology: aux_only

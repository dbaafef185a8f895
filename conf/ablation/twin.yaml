# @package _global_
# CRAux's two GRUs without the auxiliary loss, with the settings tuned for GRU.
defaults:
  - override /aux_topology: twin
  - override /tuned/by_method: ${learner}_${optimizer}_${env}_gru_none

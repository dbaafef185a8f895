# @package _global_
# CRAux without its RL encoder, with the settings tuned for CRAux.
defaults:
  - override /aux_topology: aux_only
  - override /tuned/by_method: ${learner}_${optimizer}_${env}_gru_craux

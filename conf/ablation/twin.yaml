# @package _global_
# CRAux's two GRUs without the auxiliary loss, with the settings tuned for GRU.
defaults:
  - override /aux_topology: twin
  - override /tuned/by_method: a2c_${env}_gru_none

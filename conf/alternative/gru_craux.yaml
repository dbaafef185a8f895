# @package _global_
# GRU-CRAux itself, with the rates that the alternatives' small search gives it.
defaults:
  - override /aux_topology: craux
  - override /tuned/by_alternative: ${optimizer}_${env}_gru_craux

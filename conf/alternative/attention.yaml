# @package _global_
# CRAux, with attention over the latest tokens.
defaults:
  - override /representation: attention
  - override /aux_topology: craux
  - override /tuned/by_method: a2c_${optimizer}_${env}_gru_craux
  - override /tuned/by_alternative: ${optimizer}_${env}_attention

# @package _global_
# CRAux, with the same prediction and no latent.
defaults:
  - override /aux_task: direct
  - override /aux_topology: craux
  - override /tuned/by_alternative: ${optimizer}_${env}_direct

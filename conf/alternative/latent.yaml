# @package _global_
# CRAux, predicting the next φ and the reward.
defaults:
  - override /aux_task: latent
  - override /aux_topology: craux
  - override /tuned/by_alternative: ${optimizer}_${env}_latent

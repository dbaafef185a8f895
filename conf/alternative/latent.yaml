# @package _global_
# CRAux, predicting the next φ and the reward.
defaults:
  - /method: gru_craux
  - /tuned: alternatives
  - override /aux_task: latent

tuned:
  alternative: latent

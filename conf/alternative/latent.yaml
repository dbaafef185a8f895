# @package _global_
# CRAux, predicting the next φ and the reward.
defaults:
  - /method: gru_craux
  - override /aux_task: latent

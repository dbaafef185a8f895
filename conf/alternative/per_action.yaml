# @package _global_
# CRAux, with the same prediction and no latent.
defaults:
  - /method: gru_craux
  - override /aux_task: per_action

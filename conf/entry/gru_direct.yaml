# @package _global_
# CRAux, predicting without a latent.
defaults:
  - override /representation: gru
  - override /aux_topology: craux
  - override /aux_task: direct

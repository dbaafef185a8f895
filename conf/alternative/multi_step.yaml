# @package _global_
# CRAux, predicting several steps ahead.
defaults:
  - /method: gru_craux
  - override /aux_task: multi_step

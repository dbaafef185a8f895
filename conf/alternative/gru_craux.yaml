# @package _global_
# GRU-CRAux itself, to compare with.
defaults:
  - /method: gru_craux

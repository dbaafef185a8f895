# @package _global_
# CRAux, with LSTMs.
defaults:
  - /method: gru_craux
  - override /representation: lstm

# @package _global_
# CRAux, with attention over the latest tokens.
defaults:
  - /method: gru_craux
  - override /representation: attention

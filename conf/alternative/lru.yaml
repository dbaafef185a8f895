# @package _global_
# CRAux, with linear recurrent units.
defaults:
  - /method: gru_craux
  - override /representation: lru

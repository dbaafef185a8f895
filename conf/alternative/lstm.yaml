# @package _global_
# CRAux, with LSTMs.
defaults:
  - /method: gru_craux
  - /tuned: alternatives
  - override /representation: lstm

tuned:
  alternative: lstm

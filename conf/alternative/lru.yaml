# @package _global_
# CRAux, with linear recurrent units.
defaults:
  - /method: gru_craux
  - /tuned: alternatives
  - override /representation: lru

tuned:
  alternative: lru

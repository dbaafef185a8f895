# @package _global_
# The paper's method, to compare with.
defaults:
  - /method: gru_craux

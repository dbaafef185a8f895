# @package _global_
# GRU-CRAux itself, with the rates that the alternatives' small search gives it.
defaults:
  - /method: gru_craux
  - /tuned: alternatives

tuned:
  alternative: gru_craux

# @package _global_
# CRAux, with PPO.
defaults:
  - /method: gru_craux
  - /tuned: alternatives
  - override /learner: ppo

tuned:
  alternative: ppo

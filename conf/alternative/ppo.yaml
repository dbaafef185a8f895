# @package _global_
# CRAux, with PPO.
defaults:
  - /method: gru_craux
  - override /learner: ppo

# @package _global_
# CRAux, with PPO.
defaults:
  - override /learner: ppo
  - override /aux_topology: craux
  - override /tuned/by_method: a2c_${optimizer}_${env}_gru_craux
  - override /tuned/by_alternative: ${optimizer}_${env}_ppo

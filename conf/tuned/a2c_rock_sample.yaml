# @package _global_
learner:
  gae_lambda: 0.4
  entropy_weight: 0.4  # with much less, the agent learns never to sample
  final_entropy_weight: 0.008
optimizer:
  lr: 0.005

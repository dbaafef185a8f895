# @package _global_
learner:
  value_weight: 1.0
  entropy_weight: 0.25  # with much less, the agent learns never to buy
  final_entropy_weight: 0.005

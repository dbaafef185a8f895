# @package _global_
learner:
  value_weight: 1.0
  entropy_weight: 0.3  # with less, the agent may learn never to buy in some cells
  final_entropy_weight: 0.012

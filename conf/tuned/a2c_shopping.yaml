# @package _global_
learner:
  gae_lambda: 0.9
  entropy_weight: 0.5  # with less, the agent may learn never to buy in some cells
  final_entropy_weight: 0.014
  entropy_decay_share: 0.45

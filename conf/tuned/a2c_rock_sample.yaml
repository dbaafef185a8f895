# @package _global_
learner:
  gae_lambda: 0.4
  entropy_weight: 0.75  # with much less, the agent settles for the nearest rocks
  final_entropy_weight: 0.006
  entropy_decay_share: 0.45

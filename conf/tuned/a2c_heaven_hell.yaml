# @package _global_
learner:
  gae_lambda: 0.9
  entropy_weight: 0.03  # little is needed, as no action is punished before the end
  final_entropy_weight: 0.002

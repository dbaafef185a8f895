# @package _global_
learner:
  gae_lambda: 0.92
  entropy_weight: 0.025  # little is needed, as no action is punished before the end
  final_entropy_weight: 0.001
  entropy_decay_share: 0.45
optimizer:
  late_lr_factor: 0.25  # or a few seeds that had solved it collapse, for good

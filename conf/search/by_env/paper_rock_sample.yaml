space:
  learner:
    gae_lambda: [0.2, 0.7]
    entropy_weight: [0.55, 1.0]
    entropy_decay_share: [0.35, 0.55]

space:
  learner:
    gae_lambda: [0.85, 0.96]
    entropy_weight: [0.36, 0.62]
    entropy_decay_share: [0.3, 0.55]

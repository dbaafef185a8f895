space:
  learner:
    gae_lambda: [0.85, 0.97]
    entropy_weight: [0.012, 0.05]
    entropy_decay_share: [0.3, 0.65]
